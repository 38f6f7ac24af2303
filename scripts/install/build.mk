# Manual pages, installation, and the Debian packages. docs/installing.md is the user's side.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
LDCONFIG ?= /sbin/ldconfig

# manual_page PAGE, SOURCES, SUMMARY
define manual_page
MANUAL_PAGES += $(BUILD)/man/$(1)
$(BUILD)/man/$(1): $(2) scripts/install/manual.awk include/tapvm/base.h
	$$(call say,MAN)
	$(Q)awk -v page=$(basename $(1)) -v summary='$(3)' -f scripts/install/manual.awk $(2) > $$@.md
	$(Q)lowdown -s -Tman --out-no-smarty --parse-no-super --parse-no-autolink --parse-no-intraemph \
		--nroff-no-skiphtml -M title=$(basename $(1)) -M section=$(subst .,,$(suffix $(1))) \
		-M source='tapvm $(VERSION)' -o $$@ $$@.md
endef
TAPSTAT_PAGES := docs/tapstat.md $(sort $(wildcard docs/tapstat-*.md))
$(eval $(call manual_page,tapvm.1,docs/tapvm.md,run and list WebAssembly modules))
$(eval $(call manual_page,tapstat.1,$(TAPSTAT_PAGES),observe running WebAssembly through eBPF))
$(eval $(call manual_page,tapvm-probes.7,docs/probes.md,the USDT probes of tapvm))
$(eval $(call manual_page,tapvm-words.7,docs/words.md,the terms that tapvm and tapstat share))
$(eval $(call manual_page,tapvm-security.7,docs/security.md,the security model of tapvm and tapstat))

# The notices that go with the binaries, ending in the project's own licence.
$(BUILD)/copyright: scripts/install/copyright.in LICENSE
	$(call say,GEN)
	$(Q)sed -n '/^Permission/,$${ s/^$$/./; s/^/ /p }' LICENSE | cat $< - > $@

all: $(MANUAL_PAGES) $(BUILD)/copyright

UNITS := $(wildcard scripts/dashboards/*.service)
DASHBOARDS := $(filter-out %.test.yml,$(wildcard scripts/dashboards/*.yml scripts/dashboards/*.json))
DOCUMENTS = $(sort $(shell find docs -type f ! -name '*.mk'))

define newline


endef

# All that is installed as it is. It calls $(1) with a directory and the files that go there.
define each_copy
$(call $(1),$(BINDIR),$(BUILD)/tapvm $(if $(filter 0,$(PROBES)),,$(BUILD)/tapstat))
$(call $(1),$(LIBDIR),$(LIBRARIES:%=$(BUILD)/lib%.a))
$(call $(1),$(INCLUDEDIR)/tapvm,$(wildcard include/tapvm/*.h))
$(call $(1),$(DATADIR)/man/man1,$(filter %.1,$(MANUAL_PAGES)))
$(call $(1),$(DATADIR)/man/man7,$(filter %.7,$(MANUAL_PAGES)))
$(call $(1),$(DATADIR)/doc/tapvm,$(BUILD)/copyright)
$(call $(1),$(DATADIR)/tapvm/bpftrace,$(wildcard scripts/bpftrace/*.bt))
$(call $(1),$(DATADIR)/tapvm/dashboards,$(DASHBOARDS))
$(foreach folder,$(sort $(dir $(DOCUMENTS))),$(newline)\
	$(call $(1),$(DATADIR)/doc/tapvm/$(folder:docs/%=%),$(filter $(wildcard $(folder)*),$(DOCUMENTS))))
endef

# Whatever the umask, all may read a file, and run it if its source can be run.
copy = $(Q)for file in $(2); do \
	install -D -m $$(test -x $$file && echo 755 || echo 644) -t '$(DESTDIR)$(1)' $$file || exit; done
remove = $(Q)rm -f $(foreach file,$(notdir $(2)),'$(DESTDIR)$(1)/$(file)')
write = install -D -m 644 /dev/stdin '$(DESTDIR)$(1)'
check_prefix = $(if $(filter /%,$(firstword $(PREFIX)/)),,\
	$(error PREFIX must be an absolute path, not $(PREFIX)))
refresh_loader = $(if $(DESTDIR),,$(Q)test "$$(id -u)" != 0 || $(LDCONFIG))

# The shared library of that name, and its pkg-config file.
define install_shared
$(Q)install -m 644 $(BUILD)/lib$(1).so '$(DESTDIR)$(LIBDIR)/lib$(1).so.$(VERSION)'
$(Q)ln -sf lib$(1).so.$(VERSION) '$(DESTDIR)$(LIBDIR)/lib$(1).so.$(SOVERSION)'
$(Q)ln -sf lib$(1).so.$(SOVERSION) '$(DESTDIR)$(LIBDIR)/lib$(1).so'
$(Q)sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	-e 's|@VERSION@|$(VERSION)|; s|@LIBS@|$(filter-out -ljansson,$(call libs_of,$(1)))|' \
	-e '/dir=/s|=$(PREFIX)/|=$${prefix}/|; /^[a-z]*=/s| |\\ |g' \
	scripts/install/$(1).pc.in | $(call write,$(LIBDIR)/pkgconfig/$(1).pc)
endef

.PHONY: install uninstall deb
install: all ## Install under PREFIX (/usr/local), staged in DESTDIR if that is set
	$(check_prefix)
	$(call each_copy,copy)
	$(foreach name,$(LIBRARIES),$(call install_shared,$(name))$(newline))
	$(foreach unit,$(UNITS),$(Q)sed -E 's|=/usr(/local)?/bin/|=$(BINDIR)/|' $(unit) | \
		$(call write,$(UNITDIR)/$(notdir $(unit)))$(newline))
	$(refresh_loader)
	@echo 'Installed tapvm $(VERSION) in $(DESTDIR)$(PREFIX)'

uninstall: ## Remove what install put under the same PREFIX and DESTDIR
	$(check_prefix)
	$(call each_copy,remove)
	$(call remove,$(LIBDIR),$(foreach end,so so.$(SOVERSION) so.$(VERSION),$(LIBRARIES:%=lib%.$(end))))
	$(call remove,$(LIBDIR)/pkgconfig,$(LIBRARIES:%=%.pc))
	$(call remove,$(UNITDIR),$(UNITS))
	$(Q)for own in '$(DESTDIR)$(INCLUDEDIR)' '$(DESTDIR)$(DATADIR)' '$(DESTDIR)$(DATADIR)/doc'; do \
		test ! -d "$$own/tapvm" || find "$$own/tapvm" -type d -empty -delete; done
	$(refresh_loader)

# debhelper works in a folder of its own, on what `install` staged there.
DEB_DIR ?= $(BUILD)/deb
DEB_MAINTAINER ?= The tapvm authors <root@localhost>
DEB_DATE = $(shell date -R $(if $(SOURCE_DATE_EPOCH),-d @$(SOURCE_DATE_EPOCH)))

deb: all ## Make the Debian packages in build/deb
	$(Q)rm -rf $(DEB_DIR)/work $(DEB_DIR)/*.deb && mkdir -p $(DEB_DIR)/work
	$(Q)cp -R scripts/install/debian $(DEB_DIR)/work && cp $(BUILD)/copyright $(DEB_DIR)/work/debian
	$(Q)$(MAKE) --no-print-directory -o all install DESTDIR=$(DEB_DIR)/work/debian/tmp PREFIX=/usr \
		LIBDIR=/usr/lib/x86_64-linux-gnu UNITDIR=/lib/systemd/system > /dev/null
	$(Q)sed -i 's|@VERSION@|$(VERSION)|; s|@MAINTAINER@|$(DEB_MAINTAINER)|; s|@DATE@|$(DEB_DATE)|' \
		$(addprefix $(DEB_DIR)/work/debian/,changelog control)
	$(Q)cd $(DEB_DIR)/work && MAKEFLAGS=-s DEB_RULES_REQUIRES_ROOT=no DH_QUIET=1 \
		LLVM_PACKAGE=libllvm$$($(LLVM_CONFIG) --version | cut -d. -f1) debian/rules binary

PODMAN ?= podman
IMAGE_DIR ?= $(BUILD)/image

.PHONY: image
image: all ## Make the container images tapstat and tapvm, with podman
	$(Q)scripts/deploy/gather-image $(BUILD) "$$($(LLVM_CONFIG) --version | cut -d. -f1)" $(IMAGE_DIR)
	$(Q)for name in tapstat tapvm; do $(PODMAN) build --quiet --file scripts/deploy/Containerfile \
		--target $$name --tag $$name:$(VERSION) $(IMAGE_DIR) || exit; done
