# Rewrites pages of docs/ as the Markdown of one manual page, given -v page=NAME -v summary=TEXT.
# Tables become lists, which fit any terminal, and links become text.

function without_links(text,    link, label, file) {
    while (match(text, /\[[^][]+\]\([^() ]+\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 2)
        label = substr(link, 1, index(link, "](") - 1)
        file = substr(link, length(label) + 3)
        sub(/#.*/, "", file)
        if (file != "" && file != label)
            label = label " (" file ")"
        text = substr(text, 1, RSTART - 1) label substr(text, RSTART + RLENGTH)
    }
    return text
}

function split_row(row, cells,    count, i) {
    gsub(/\\\|/, SUBSEP, row)
    count = split(row, cells, / *\| */) - 2
    for (i = 1; i <= count; i++) {
        cells[i] = cells[i + 1]
        gsub(SUBSEP, "|", cells[i])
    }
    return count
}

# The first cell is the term. With several more, each is led by its column's heading.
function print_row(row,    cells, count, i) {
    count = split_row(row, cells)
    print cells[1]
    for (i = 2; i <= count; i++)
        if (cells[i] != "")
            print ": " (count > 2 ? "*" headings[i] ":* " : "") cells[i]
    print ""
}

NR == 1 { print "# NAME\n\n" page " - " summary "\n\n# DESCRIPTION"; next }
FNR == 1 { print "" }
/^```/ { is_fenced = !is_fenced }
is_fenced || /^    / { print; next }

{
    $0 = without_links($0)
    row_number = /^\|/ ? row_number + 1 : 0
}
row_number == 1 { split_row($0, headings) }
row_number > 2 { print_row($0) }
row_number { next }

/^##+ / { sub(/^#/, "") }
/^# / && !/`/ { $0 = toupper($0) }
{ print }

END {
    print "\n# SEE ALSO\n"
    print "The pages named `*.md` are in `share/doc/tapvm` under the prefix, such as `/usr`."
    print "`apropos tapvm tapstat` lists the other manual pages."
}
