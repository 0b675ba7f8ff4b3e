# make bench-remote  the figures of docs/remote.md, over OpenSSH on this machine

bench-remote: all
	@$(TEST_ENV) lua5.4 spec/bench/remote.lua

.PHONY: bench-remote
