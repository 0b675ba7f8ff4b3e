#include "upstream/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/memory.h"

struct tls {
  SSL *ssl;
  const char *error;
};

/* Made on first use. The hashed folder is read on demand, while a bundle takes 50 ms to parse. */
static SSL_CTX *shared_context(void) {
  static SSL_CTX *context;
  if (context || !(context = SSL_CTX_new(TLS_client_method()))) return context;
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
  SSL_CTX_set_default_verify_dir(context);
  if (getenv(X509_get_default_cert_file_env())) SSL_CTX_set_default_verify_file(context);
  return context;
}

static bool expect_peer(SSL *ssl, const char *host) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)) return true;
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

tls_t *tls_new(const char *host) {
  SSL_CTX *context = shared_context();
  SSL *ssl = context ? SSL_new(context) : NULL;
  if (ssl) SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (!ssl || !SSL_get_rbio(ssl) || !SSL_get_wbio(ssl) || !expect_peer(ssl, host)) {
    SSL_free(ssl);
    return NULL;
  }
  SSL_set_connect_state(ssl);
  tls_t *tls = NEW(tls_t);
  tls->ssl = ssl;
  return tls;
}

void tls_free(tls_t *tls) {
  if (tls) SSL_free(tls->ssl);
  free(tls);
}

void tls_put_input(tls_t *tls, slice_t bytes) {
  BIO_write(SSL_get_rbio(tls->ssl), bytes.data, (int)bytes.size);
}

void tls_take_output(tls_t *tls, buffer_t *out) {
  BIO *output = SSL_get_wbio(tls->ssl);
  size_t size = BIO_ctrl_pending(output);
  if (size && BIO_read_ex(output, buffer_reserve(out, size), size, &size)) out->size += size;
}

static tls_result_t result_of(tls_t *tls, int returned) {
  switch (SSL_get_error(tls->ssl, returned)) {
  case SSL_ERROR_NONE: return TLS_OK;
  case SSL_ERROR_WANT_READ: return TLS_NEEDS_INPUT;
  case SSL_ERROR_ZERO_RETURN: return TLS_CLOSED;
  default: break;
  }
  long verdict = SSL_get_verify_result(tls->ssl);
  tls->error = verdict == X509_V_OK ? ERR_reason_error_string(ERR_peek_error())
                                    : X509_verify_cert_error_string(verdict);
  return TLS_FAILED;
}

tls_result_t tls_handshake(tls_t *tls) {
  ERR_clear_error();
  return result_of(tls, SSL_do_handshake(tls->ssl));
}

tls_result_t tls_write(tls_t *tls, slice_t bytes) {
  size_t written;
  ERR_clear_error();
  return bytes.size ? result_of(tls, SSL_write_ex(tls->ssl, bytes.data, bytes.size, &written))
                    : TLS_OK;
}

tls_result_t tls_read(tls_t *tls, char *bytes, size_t capacity, size_t *size) {
  ERR_clear_error();
  return result_of(tls, SSL_read_ex(tls->ssl, bytes, capacity, size));
}

const char *tls_error_text(const tls_t *tls) { return tls->error ? tls->error : "TLS failed"; }

bool tls_sha256(slice_t bytes, unsigned char digest[SHA256_BYTES]) {
  return SHA256((const unsigned char *)bytes.data, bytes.size, digest) != NULL;
}

const char *tls_library_version(void) { return OpenSSL_version(OPENSSL_VERSION_STRING); }
