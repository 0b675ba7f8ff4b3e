/* The HTTP/1.1 front: the door that an agent calls. */
#pragma once

#include "relay/relay.h"

/* Makes a listening socket the relay's front. Takes over `fd`, on success. */
int listener_attach(relay_t *relay, int fd);
