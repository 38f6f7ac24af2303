"""The manual's links and paths lead somewhere, and its lists agree with the programs."""

import re

import pytest

import harness as h
import manual

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def section_of(name, heading):
    return manual.text_of(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors_of(target))
    links = re.findall(r"\]\((?!https?:)([^) ]+)\)", prose_of(page))
    assert [link for link in links if not leads_somewhere(link)] == []


@each_page
def test_each_path_in_the_checkout_exists(page):
    paths = re.findall(r"(?<![\w/.-])(?:bpf|docs|include|probes|scripts|tests|vm)/[\w/.*-]*[\w*]",
                       page.read_text())
    assert [path for path in paths if "NAME" not in path and not any(h.ROOT.glob(path))] == []


def test_the_readme_links_to_every_page():
    readme = (h.ROOT / "README.md").read_text()
    assert [page.name for page in h.ROOT.glob("docs/*.md")
            if f"(docs/{page.name})" not in readme] == []


def test_every_reason_of_a_compilation_event_is_listed():
    source = "".join(path.read_text() for path in h.ROOT.glob("vm/**/*.[ch]"))
    given = re.findall(r'(?:#define REASON_\w+|\bfail\(compilation,|report_failure\(job,'
                       r'|TAPVM_COMPILE_[A-Z]+,)\s+"([^"]+)"', source)
    listed = re.findall(r"^\| `([^`]+)` \|.*\|.*\|$", section_of("compilation-events", "Reasons"),
                        re.M)
    assert len(listed) > 10 and set(listed) == set(given)


def test_the_common_options_say_which_commands_lack_them():
    overview = h.run([h.TAPSTAT, "--help"]).stdout
    commands = re.findall(r"^  (\S+)", overview.split("Commands:")[1].split("\n\n")[0], re.M)
    helps = {command: h.run([h.TAPSTAT, command, "--help"]).stdout for command in commands}
    rows = re.findall(r"^\| [^|]*?(--[\w-]+).* \| (.*?) ?\|$",
                      section_of("tapstat", "Common options").replace("| |", "|  |"), re.M)
    assert len(rows) > 5
    for option, lacking in rows:
        assert set(re.findall(r"`(\S+)`", lacking)) == {
            command for command, text in helps.items()
            if not re.search(rf"^  .{{4}}{option}\b", text, re.M)}, option
