# make deps  installs what the build, the demo and the tests need (Debian; as root or with sudo)

PACKAGES = build-essential pkg-config libuv1-dev libnghttp2-dev node-llhttp libssl-dev \
	libseccomp-dev socat openssh-server openssh-client busybox-static bubblewrap tmux git python3 nodejs \
	liblua5.4-dev lua-cjson-dev lua5.4 lua-cjson lua-busted lua-luv luarocks curl openssl

AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
install_packages = dpkg -s $(1) >/dev/null 2>&1 || { $(AS_ROOT) apt-get update -q && \
	$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $(1); }

deps:
	$(call install_packages,$(PACKAGES))

# With "deps" among the goals, nothing is compiled before it has finished, even under -j.
$(ARCHIVED) $(call object,$(C_SOURCES)) $(BUILD)/objects/guest-embedded.o: | $(filter deps,$(MAKECMDGOALS))

.PHONY: deps
