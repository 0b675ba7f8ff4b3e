#include "net/upstream/tls.h"

#include <fcntl.h>

#include "core/base/file.h"
#include "core/base/memory.h"
#include "net/upstream/openssl.h"

struct tls {
  SSL *ssl;
  const char *error;
  bool has_read, was_refused;
};

static SSL_CTX *new_context(void) {
  SSL_CTX *context = openssl_load() ? openssl.SSL_CTX_new(openssl.TLS_client_method()) : NULL;
  if (!context) return NULL;
  openssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL);
  openssl.SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  openssl.SSL_CTX_ctrl(context, SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS, NULL);
  openssl.SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
  return context;
}

/* Made on first use, because the system's bundle of authorities takes 50 ms to parse. */
static SSL_CTX *shared_context(void) {
  static SSL_CTX *context;
  if (!context && (context = new_context())) openssl.SSL_CTX_set_default_verify_paths(context);
  return context;
}

static void release_context(void *context) { openssl.SSL_CTX_free(context); }

/* OpenSSL would wait for ever on a FIFO. */
static const char *check_file(const char *path, arena_t *arena) {
  size_t size;
  SCOPED_FD fd = file_open_regular(AT_FDCWD, path, 0, &size);
  return fd < 0 ? arena_format(arena, "cannot read %s: %s", path, file_error_text(fd)).data : NULL;
}

const char *tls_load_settings(tls_settings_t *settings, tls_files_t files, arena_t *arena) {
  static _Atomic uint64_t last_id;
  const char *paths[] = {files.ca, files.cert, files.key};
  for (size_t i = 0; i < COUNT_OF(paths); i++) {
    const char *problem = paths[i] ? check_file(paths[i], arena) : NULL;
    if (problem) return problem;
  }
  SSL_CTX *context = new_context();
  if (!context) return "OpenSSL could not be set up";
  *settings = (tls_settings_t){context, release_context, ++last_id};
  /* With no password at all, it would ask for one on the terminal. */
  openssl.SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
  if (!files.ca) openssl.SSL_CTX_set_default_verify_paths(context);
  if (files.ca && !openssl.SSL_CTX_load_verify_file(context, files.ca))
    return arena_format(arena, "%s has no certificate in PEM form", files.ca).data;
  if (!files.cert) return NULL;
  /* The key goes first, so that one which does not fit is told apart from one that is not valid. */
  if (!openssl.SSL_CTX_use_PrivateKey_file(context, files.key, SSL_FILETYPE_PEM))
    return arena_format(arena, "%s has no key in PEM form, or it needs a password", files.key).data;
  if (!openssl.SSL_CTX_use_certificate_chain_file(context, files.cert))
    return arena_format(arena, "%s has no usable certificate in PEM form", files.cert).data;
  if (!openssl.SSL_CTX_check_private_key(context))
    return arena_format(arena, "%s is not the key of %s", files.key, files.cert).data;
  return NULL;
}

static bool expect_peer(SSL *ssl, const char *host) {
  if (openssl.X509_VERIFY_PARAM_set1_ip_asc(openssl.SSL_get0_param(ssl), host)) return true;
  openssl.SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return openssl.SSL_set1_host(ssl, host) &&
         openssl.SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                          (void *)host);
}

static SSL *new_session(SSL_CTX *context) {
  SSL *ssl = context ? openssl.SSL_new(context) : NULL;
  if (!ssl) return NULL;
  openssl.SSL_set_bio(ssl, openssl.BIO_new(openssl.BIO_s_mem()),
                      openssl.BIO_new(openssl.BIO_s_mem()));
  if (openssl.SSL_get_rbio(ssl) && openssl.SSL_get_wbio(ssl)) return ssl;
  openssl.SSL_free(ssl);
  return NULL;
}

tls_t *tls_new(const endpoint_t *server) {
  SSL_CTX *own = server->tls_settings.context;
  SSL *ssl = new_session(own ? own : shared_context());
  if (!ssl || !expect_peer(ssl, server->host.data)) {
    if (ssl) openssl.SSL_free(ssl);
    return NULL;
  }
  openssl.SSL_set_connect_state(ssl);
  tls_t *tls = NEW(tls_t);
  tls->ssl = ssl;
  return tls;
}

void tls_free(tls_t *tls) {
  if (tls) openssl.SSL_free(tls->ssl);
  free(tls);
}

tls_t *tls_new_server(SSL_CTX *context) {
  SSL *ssl = new_session(context);
  if (!ssl) return NULL;
  openssl.SSL_set_accept_state(ssl);
  tls_t *tls = NEW(tls_t);
  tls->ssl = ssl;
  return tls;
}

void tls_write_end(tls_t *tls) { openssl.SSL_shutdown(tls->ssl); }

void tls_put_input(tls_t *tls, slice_t bytes) {
  openssl.BIO_write(openssl.SSL_get_rbio(tls->ssl), bytes.data, (int)bytes.size);
}

void tls_take_output(tls_t *tls, buffer_t *out) {
  BIO *output = openssl.SSL_get_wbio(tls->ssl);
  size_t size = openssl.BIO_ctrl_pending(output);
  if (size && openssl.BIO_read_ex(output, buffer_reserve(out, size), size, &size))
    out->size += size;
}

/* In TLS 1.3 a client sends its request before the server has judged its certificate. These alerts
 * are that judgement. In earlier versions they might end a renegotiation, after the request. */
static bool is_refusal(const tls_t *tls, unsigned long error) {
  if (tls->has_read || ERR_GET_LIB(error) != ERR_LIB_SSL ||
      openssl.SSL_version(tls->ssl) != TLS1_3_VERSION)
    return false;
  switch (ERR_GET_REASON(error) - SSL_AD_REASON_OFFSET) {
  case SSL_AD_HANDSHAKE_FAILURE:
  case SSL_AD_BAD_CERTIFICATE:
  case SSL_AD_UNSUPPORTED_CERTIFICATE:
  case SSL_AD_CERTIFICATE_REVOKED:
  case SSL_AD_CERTIFICATE_EXPIRED:
  case SSL_AD_CERTIFICATE_UNKNOWN:
  case SSL_AD_UNKNOWN_CA:
  case SSL_AD_DECRYPT_ERROR:
  case SSL_AD_CERTIFICATE_REQUIRED: return true;
  default: return false;
  }
}

static tls_result_t result_of(tls_t *tls, int returned) {
  switch (openssl.SSL_get_error(tls->ssl, returned)) {
  case SSL_ERROR_NONE: return TLS_OK;
  case SSL_ERROR_WANT_READ: return TLS_NEEDS_INPUT;
  case SSL_ERROR_ZERO_RETURN: return TLS_CLOSED;
  default: break;
  }
  tls->was_refused = is_refusal(tls, openssl.ERR_peek_error());
  long verdict = openssl.SSL_get_verify_result(tls->ssl);
  tls->error = verdict == X509_V_OK ? openssl.ERR_reason_error_string(openssl.ERR_peek_error())
                                    : openssl.X509_verify_cert_error_string(verdict);
  return TLS_FAILED;
}

/* SSL_get_error needs an empty queue, and to look at one costs far less than to clear it. */
static void forget_errors(void) {
  if (openssl.ERR_peek_error()) openssl.ERR_clear_error();
}

tls_result_t tls_handshake(tls_t *tls) {
  forget_errors();
  return result_of(tls, openssl.SSL_do_handshake(tls->ssl));
}

tls_result_t tls_write(tls_t *tls, slice_t bytes) {
  if (!bytes.size) return TLS_OK;
  forget_errors();
  return result_of(tls, openssl.SSL_write_ex(tls->ssl, bytes.data, bytes.size, &(size_t){0}));
}

tls_result_t tls_read(tls_t *tls, char *bytes, size_t capacity, size_t *size) {
  /* Callers read until nothing is left, and OpenSSL takes long to say so. */
  if (!openssl.BIO_ctrl_pending(openssl.SSL_get_rbio(tls->ssl)) &&
      !openssl.SSL_has_pending(tls->ssl))
    return TLS_NEEDS_INPUT;
  forget_errors();
  tls_result_t result = result_of(tls, openssl.SSL_read_ex(tls->ssl, bytes, capacity, size));
  tls->has_read |= result == TLS_OK;
  return result;
}

const char *tls_error_text(const tls_t *tls) { return tls->error ? tls->error : "TLS failed"; }

bool tls_was_refused(const tls_t *tls) { return tls->was_refused; }

bool tls_sha256(slice_t bytes, unsigned char digest[SHA256_BYTES]) {
  return openssl_load() &&
         openssl.SHA256((const unsigned char *)bytes.data, bytes.size, digest) != NULL;
}

const char *tls_library_version(void) {
  return openssl_load() ? openssl.OpenSSL_version(OPENSSL_VERSION_STRING) : "missing";
}
