# make install  into PREFIX, under DESTDIR

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LUADIR ?= $(PREFIX)/share/lua/5.4
LIBDIR ?= $(PREFIX)/lib/lua/5.4

install: all
	install -D -t "$(DESTDIR)$(BINDIR)" $(BUILD)/bridge $(BUILD)/bridge-guest
	install -D -t "$(DESTDIR)$(LIBDIR)/bridge" $(MODULE)/core.so $(BUILD)/bridge-guest
	for file in $(LUA_SOURCES:lua/%=%); do \
	  install -D -m 644 lua/$$file "$(DESTDIR)$(LUADIR)/$$file" || exit; done

.PHONY: install
