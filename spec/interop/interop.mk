# make interop  each half of bridge against the other half of Paperclip's own bridge. The first run
#               installs that, and the Node that it needs, under CACHE; it needs micromamba.

PEER_VERSION = 2026.916.1
PEER_NODE = $(CACHE)/node-24
PEER = $(CACHE)/adapter-utils-$(PEER_VERSION)
PEER_PACKAGE = $(PEER)/node_modules/@paperclipai/adapter-utils

$(PEER_NODE)/bin/node:
	micromamba create -qy -p $(PEER_NODE) -c conda-forge 'nodejs>=24.11,<25'

$(PEER_PACKAGE)/package.json: | $(PEER_NODE)/bin/node
	PATH=$(PEER_NODE)/bin:$$PATH npm install --prefix $(PEER) --ignore-scripts --no-audit --no-fund \
	  --no-update-notifier @paperclipai/adapter-utils@$(PEER_VERSION)

interop: all $(PEER_PACKAGE)/package.json | $(PEER_NODE)/bin/node
	PEER_NODE=$(PEER_NODE)/bin PEER_PACKAGE=$(PEER_PACKAGE) $(TEST_ENV) $(BUSTED) spec/interop

.PHONY: interop
