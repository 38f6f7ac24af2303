# The tests of attaching, on the oldest kernel that tapstat supports: Debian 12's.

KERNEL ?= $(BUILD)/kernel/linux-image.deb
KERNEL_DIR := $(BUILD)/kernel/$(basename $(notdir $(KERNEL)))
# What reaches this machine's files is in modules, which go in the initial file system.
KERNEL_MODULES := drivers/virtio net/9p fs/9p fs/netfs fs/fscache fs/overlayfs

# Downloaded and not installed, so that this machine boots as before.
$(BUILD)/kernel/linux-image.deb:
	$(call say,GET)
	$(Q)cd $(@D) && apt-get -q download \
		$$(apt-cache depends linux-image-amd64 | awk '$$1 == "Depends:" { print $$2 }') && \
		mv linux-image-*.deb $(@F)

$(KERNEL_DIR)/initrd: $(KERNEL) tests/kernel/init
	$(call say,INITRD)
	$(Q)rm -rf $(@D)/root && install -D -t $(@D)/root/bin /bin/busybox
	$(Q)dpkg-deb --fsys-tarfile $< | \
		tar -x -C $(@D)/root --wildcards '*/vmlinuz-*' $(KERNEL_MODULES:%='*/%/*')
	$(Q)mv $(@D)/root/boot/vmlinuz-* $(@D)/vmlinuz && cp tests/kernel/init $(@D)/root
	$(Q)cd $(@D)/root && find . | /bin/busybox cpio -o -H newc -R 0:0 > ../initrd

.PHONY: test-kernel
test-kernel: e2e-programs $(KERNEL_DIR)/initrd ## Run the eBPF tests on Debian's kernel, under QEMU
	$(Q)tests/kernel/run $(KERNEL_DIR) env TAPVM_BUILD=$(abspath $(BUILD)) \
		$(PYTHON) -B -m pytest -p no:cacheprovider --color=no -v -m root \
		$(if $(TESTS),tests/e2e $(TESTS),tests/e2e/test_tapstat_programs.py)
