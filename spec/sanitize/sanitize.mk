# make sanitize  the suite under ASan and UBSan; SPEC=path picks a part of it. A report from any
#                process, a leak at exit included, fails the run, whatever the specs saw.

# gcc's UBSan ignores log_path beside ASan, so this is clang's job.
SANITIZER_PACKAGES = clang libclang-rt-dev llvm
SANITIZER_FLAGS = -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize-recover=all -U_FORTIFY_SOURCE
SANITIZER_REPORTS = $(abspath $(BUILD))/reports

sanitizer-deps:
	$(call install_packages,$(SANITIZER_PACKAGES))

sanitize: sanitizer-deps
	$(MAKE) sanitized-test BUILD=$(BUILD)/sanitize CC=clang CFLAGS='$(SANITIZER_FLAGS)' \
	  GUEST_LINK=-pie GUEST_LIBS='$$(HOST_LIBS) $$(call library,--libs lua5.4)' \
	  BUSTED_FLAGS='--exclude-tags=slow,memory,unsanitized $(BUSTED_FLAGS)'

# Where reports go is compiled in, because bridge gives its children an environment of its own.
$(BUILD)/objects/sanitizer_options.o: spec/sanitize/options.c
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) -fPIC -DREPORTS='"$(SANITIZER_REPORTS)"' -c -o $@ $<

ifneq ($(filter sanitized-test,$(MAKECMDGOALS)),)
$(BUILD)/bridge $(BUILD)/bridge-guest: $(BUILD)/objects/sanitizer_options.o
endif

$(BUILD)/bin/lua5.4: spec/sanitize/interpreter.c $(BUILD)/objects/sanitizer_options.o
	@mkdir -p $(@D)
	$(LINK) $(SOURCE_FLAGS) $(WARNINGS) -o $@ $^ $(call library,--libs lua5.4)

sanitized-test: all $(BUILD)/bin/lua5.4
	rm -rf $(SANITIZER_REPORTS) && mkdir -m 1777 $(SANITIZER_REPORTS)
	PATH=$(abspath $(BUILD))/bin:$$PATH $(TEST_ENV) $(SUITE); status=$$?; \
	  if grep -rh '' $(SANITIZER_REPORTS); then echo "the sanitizers reported faults"; exit 1; fi; \
	  exit $$status

.PHONY: sanitizer-deps sanitize sanitized-test
