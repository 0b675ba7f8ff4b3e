# make          build/bridge, build/bridge-guest and the Lua module
# make deps     install what those, the demo and the tests need (with apt; elsewhere it names them)
# make demo     an agent, a policy and an API, on loopback
# make test     the busted suite; SPEC=path picks a part of it
# make install  into PREFIX, under DESTDIR; packaging/install.mk has uninstall and rock
# make dist     static archives for x86-64 and arm64, and a .deb; see packaging/dist.mk
#
# spec/checks.mk has the rest: lint, format, sanitize, interop, soak and fuzz.

BUILD ?= build
# Link-time optimisation saves a twentieth of a request's CPU. CFLAGS=-O1 builds much sooner.
CFLAGS ?= -O2 -g -flto=auto -fno-plt
PKG_CONFIG ?= pkg-config

# Libraries are looked for when a recipe runs, so that "make deps test" works on a fresh machine.
# packaging/deps.mk has the names that differ from system to system.
library = $(shell $(PKG_CONFIG) $(1))
known = $(shell for name in $(1); do $(PKG_CONFIG) --exists $$name 2>/dev/null && echo $$name && break; done)
remember = $(eval $(1) := $(2))$(2)
LUA_LIBRARY = $(call remember,LUA_LIBRARY,$(call known,$(LUA_LIBRARIES)))

# lua-cjson: a library, or else the file that the interpreter loads.
CJSON_LIBRARY = $(call known,$(CJSON_LIBRARIES))
CJSON = $(if $(CJSON_LIBRARY),$(filter -L% %cjson,$(call library,--libs $(CJSON_LIBRARY))),$(shell \
	$(LUA) -e 'print(package.searchpath("cjson", package.cpath) or "-lcjson-not-found")'))

# llhttp: a built checkout in LLHTTP_DIR, a library, or sources that the system ships.
LLHTTP_LIBRARY = $(call remember,LLHTTP_LIBRARY,$(if $(LLHTTP_DIR),,$(call known,libllhttp)))
LLHTTP_SOURCES = $(if $(LLHTTP_DIR),$(LLHTTP_DIR)/src,$(if $(LLHTTP_LIBRARY),,$(SYSTEM_LLHTTP_SOURCES)))
LLHTTP_FLAGS = $(if $(LLHTTP_LIBRARY),$(call library,--cflags libllhttp),-isystem \
	$(if $(LLHTTP_DIR),$(LLHTTP_DIR)/include,$(SYSTEM_LLHTTP_HEADERS)))
LLHTTP_LIBS = $(if $(LLHTTP_LIBRARY),$(call library,--libs libllhttp))

# "static" or "shared". A system that has lua-cjson only as a module has no archives to link in, and
# its guest then runs only where the same libraries are.
LINKING ?= $(if $(CJSON_LIBRARY),static,shared)

# LuaRocks replaces CFLAGS, so what the build cannot do without is kept apart.
SOURCE_FLAGS = -std=c11 -fsigned-char -D_GNU_SOURCE -DLLHTTP_STRICT_MODE=1 -Icsrc $(LLHTTP_FLAGS) \
	$(patsubst -I%,-isystem %,$(call library,--cflags $(LUA_LIBRARY) libuv libnghttp2 openssl libseccomp))
WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla
HARDENING = -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection -fPIC -fvisibility=hidden -ffunction-sections
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections

C_SOURCES := $(wildcard csrc/*/*.c csrc/*/*/*.c csrc/*/*/*/*.c)
LUA_SOURCES := $(shell find lua -name '*.lua' ! -name '*.d.lua' | sort)
# Modules are embedded compiled, because parsing them was a fifth of a run's start-up.
EMBEDDED := $(LUA_SOURCES:%=$(BUILD)/%c) $(wildcard policies/*.lua policies/lib/*.lua)

object = $(patsubst csrc/%.c,$(BUILD)/objects/%.o,$(1))
ARCHIVED = $(call object,$(filter-out csrc/main/%,$(C_SOURCES))) $(BUILD)/objects/embedded.o \
	$(patsubst %,$(BUILD)/objects/llhttp/%.o,api http llhttp)
ARCHIVE = $(BUILD)/libbridge.a
HOST_LIBS = $(CJSON) $(LLHTTP_LIBS) $(call library,--libs libuv libnghttp2 libseccomp yaml-0.1 zlib sqlite3)
# Loading a shared library costs every run a tenth of a millisecond. Those that stay shared are the
# ones whose fixes matter most to the process with the credential: libc, nghttp2 and OpenSSL.
PROGRAM_LIBS.static = $(call library,--libs libnghttp2) -Wl,-Bstatic $(LLHTTP_LIBS) $(CJSON) \
	$(call library,--libs $(LUA_LIBRARY) yaml-0.1 libseccomp libuv-static zlib sqlite3) -Wl,-Bdynamic -lm
GUEST_LINK.static = -static-pie -s -Wl,--defsym=getpwuid_r=guest_getpwuid_r,--defsym=getgrgid_r=guest_getpwuid_r
GUEST_LIBS.static = $(CJSON) $(LLHTTP_LIBS) \
	$(call library,--static --libs $(LUA_LIBRARY) libuv-static libnghttp2 libseccomp zlib)
PROGRAM_LIBS.shared = $(HOST_LIBS) $(call library,--libs $(LUA_LIBRARY)) -lm
GUEST_LINK.shared = -pie -s -Wl,--as-needed
GUEST_LIBS.shared = $(PROGRAM_LIBS.shared)
PROGRAM_LIBS ?= $(PROGRAM_LIBS.$(LINKING))
GUEST_LINK ?= $(GUEST_LINK.$(LINKING))
GUEST_LIBS ?= $(GUEST_LIBS.$(LINKING))
MODULE = $(BUILD)/lib/bridge

all: $(BUILD)/bridge $(BUILD)/bridge-guest $(MODULE)/core.so $(MODULE)/bridge-guest

PROGRAM_OBJECTS = $(call object,csrc/main/bridge.c csrc/main/program.c)
$(BUILD)/bridge: $(PROGRAM_OBJECTS) $(ARCHIVE)
	$(LINK) -pie -o $@ $^ $(PROGRAM_LIBS)

$(BUILD)/bridge-guest: $(call object,csrc/main/guest.c csrc/main/launcher.c csrc/main/program.c) \
		$(BUILD)/objects/guest-embedded.o $(ARCHIVE)
	$(LINK) $(GUEST_LINK) -o $@ $^ $(GUEST_LIBS)

# The interpreter supplies Lua. Worker threads may outlive the state, so the code stays loaded.
$(MODULE)/core.so: $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete,-u,luaopen_bridge_core -o $@ $^ $(HOST_LIBS)

$(MODULE)/bridge-guest: $(BUILD)/bridge-guest
	install -D $< $@

$(ARCHIVE): $(ARCHIVED)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/objects/%.o: csrc/%.c
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) -MMD -MP -c -o $@ $<

# These are empty where llhttp is a library.
$(BUILD)/objects/llhttp/%.o:
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(HARDENING) $(CFLAGS) -w -c -o $@ \
	  -x c $(if $(LLHTTP_SOURCES),$(LLHTTP_SOURCES)/$*.c,/dev/null)

$(BUILD)/lua/%.luac: lua/%.lua
	@mkdir -p $(@D)
	@$(LUAC) -o $@ $<

# The guest is uploaded, so it goes without the larger parts that only the host uses.
HOST_ONLY = $(addprefix $(BUILD)/lua/bridge/,git/% sync/% sandbox/% remote/% paperclip/% \
	$(addsuffix .luac,confinement lease testing relay/door relay/doors relay/otel relay/tracing util/http \
	$(addprefix cli/,checkpoints diff undo confine doctor explain job_signals learn observation run serve)))
HOST_ONLY += $(patsubst %,$(BUILD)/lua/bridge/%.luac,relay/addresses relay/secret_commands relay/ledger relay/ledger_files \
	cli/host cli/openapi cli/listing cli/pending cli/settle control/% util/shown \
	cli/ps cli/stop cli/reload cli/watch cli/prompt cli/answer cli/approve cli/deny)
HOST_ONLY += policies/%
GUEST_ALSO = policies/gateway.lua $(addprefix $(BUILD)/lua/bridge/,remote/far/% \
	$(addprefix sandbox/,environment.luac guest.luac scratch.luac))
$(BUILD)/objects/embedded.o: $(EMBEDDED)
$(BUILD)/objects/guest-embedded.o: $(filter-out $(HOST_ONLY),$(EMBEDDED)) \
	$(filter $(GUEST_ALSO),$(EMBEDDED))
# Link-time optimisation would lose the assembly that includes the files.
$(BUILD)/objects/embedded.o $(BUILD)/objects/guest-embedded.o: csrc/bind/embed.sh
	@mkdir -p $(@D)
	@BUILD=$(BUILD) sh $^ | $(CC) $(SOURCE_FLAGS) $(HARDENING) $(CFLAGS) -fno-lto -x c -c -o $@ -

TEST_ENV = BRIDGE_BUILD=$(abspath $(BUILD)) LUA_CPATH='$(abspath $(BUILD))/lib/?.so;;' \
	LUA_PATH='$(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua;$(CURDIR)/?.lua;;'

demo: all
	@$(TEST_ENV) $(LUA) spec/demo/demo.lua

clean:
	rm -rf $(BUILD)

include packaging/deps.mk packaging/install.mk packaging/deb.mk packaging/dist.mk spec/checks.mk
-include $(wildcard $(BUILD)/objects/*/*.d $(BUILD)/objects/*/*/*.d $(BUILD)/objects/*/*/*/*.d)

.PHONY: all demo clean
.DELETE_ON_ERROR:
