#include "server/front/http/tls.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server/core/memory.h"
#include "server/ops/log.h"

enum {
    REREAD_MS = 1000,
    MAX_FILE_BYTES = 4 << 20,
};

enum file {
    FILE_CERT,
    FILE_KEY,
    FILE_CLIENT_CA,
    FILE_COUNT,
};

/* The files as they were at one moment, shared by the sessions that began with them. */
struct keyring {
    gnutls_certificate_credentials_t credentials;
    size_t holder_count;
};

struct tls {
    const char *paths[FILE_COUNT]; /* NULL for one that is not used */
    struct keyring *keyring;
    /* Of the contents last tried, good or bad, so that each change is tried and logged once. */
    unsigned char tried_digest[32];
    int64_t read_ms;
};

struct contents {
    gnutls_datum_t files[FILE_COUNT];
    char *error; /* of the first that could not be read */
};

static char *blame(const struct tls *tls, enum file file, const char *problem, const char *cause)
{
    static const char *const keys[] = {"cert", "key", "client_ca"};
    return memory_printf("tls.%s: %s %s (%s)", keys[file], tls->paths[file], problem, cause);
}

/* On failure errno says why. */
static bool read_file(const char *path, gnutls_datum_t *bytes)
{
    FILE *stream = fopen(path, "rbe");
    if (stream == NULL) {
        return false;
    }
    bytes->data = memory_resize(NULL, MAX_FILE_BYTES);
    bytes->size = (unsigned)fread(bytes->data, 1, MAX_FILE_BYTES, stream);
    const int failure = ferror(stream) ? errno : EFBIG;
    const bool is_whole = feof(stream);
    (void)fclose(stream);
    errno = failure;
    return is_whole;
}

static struct contents contents_read(const struct tls *tls)
{
    struct contents contents = {0};
    for (enum file file = 0; file < FILE_COUNT && contents.error == NULL; file++) {
        if (tls->paths[file] != NULL && !read_file(tls->paths[file], &contents.files[file])) {
            contents.error = blame(tls, file, "cannot be read", strerror(errno));
        }
    }
    return contents;
}

static void contents_free(struct contents *contents)
{
    for (enum file file = 0; file < FILE_COUNT; file++) {
        gnutls_memset(contents->files[file].data, 0, contents->files[file].size);
        free(contents->files[file].data);
    }
    free(contents->error);
}

static bool note_if_new(struct tls *tls, const struct contents *contents)
{
    unsigned char digest[sizeof tls->tried_digest];
    gnutls_hash_hd_t hash = NULL;
    memory_require(gnutls_hash_init(&hash, GNUTLS_DIG_SHA256) == 0);
    for (enum file file = 0; file < FILE_COUNT; file++) {
        gnutls_hash(hash, contents->files[file].data, contents->files[file].size);
    }
    gnutls_hash_deinit(hash, digest);
    const bool is_new = memcmp(digest, tls->tried_digest, sizeof digest) != 0;
    memcpy(tls->tried_digest, digest, sizeof digest);
    return is_new;
}

static char *check_certificates(const struct tls *tls, enum file file, const gnutls_datum_t *pem)
{
    gnutls_x509_crt_t *list = NULL;
    unsigned count = 0;
    const int result = gnutls_x509_crt_list_import2(&list, &count, pem, GNUTLS_X509_FMT_PEM, 0);
    if (result < 0) {
        return blame(tls, file, "does not hold whole PEM certificates", gnutls_strerror(result));
    }
    if (file == FILE_CERT && gnutls_x509_crt_get_expiration_time(list[0]) < time(NULL)) {
        log_warn("tls.cert: %s has expired, so clients will refuse it", tls->paths[file]);
    }
    for (unsigned i = 0; i < count; i++) {
        gnutls_x509_crt_deinit(list[i]);
    }
    gnutls_free(list);
    return NULL;
}

static char *add_pair(const struct tls *tls, struct keyring *keyring, const gnutls_datum_t *files)
{
    char *error = check_certificates(tls, FILE_CERT, &files[FILE_CERT]);
    if (error != NULL) {
        return error;
    }
    const int result = gnutls_certificate_set_x509_key_mem(keyring->credentials, &files[FILE_CERT],
                                                           &files[FILE_KEY], GNUTLS_X509_FMT_PEM);
    if (result == GNUTLS_E_CERTIFICATE_KEY_MISMATCH) {
        return blame(tls, FILE_KEY, "is not the key of the certificate", tls->paths[FILE_CERT]);
    }
    return result >= 0 ? NULL
                       : blame(tls, FILE_KEY, "does not hold a whole, unencrypted PEM key",
                               gnutls_strerror(result));
}

static char *add_client_ca(const struct tls *tls, struct keyring *keyring,
                           const gnutls_datum_t *pem)
{
    char *error = check_certificates(tls, FILE_CLIENT_CA, pem);
    if (error != NULL) {
        return error;
    }
    const int result =
        gnutls_certificate_set_x509_trust_mem(keyring->credentials, pem, GNUTLS_X509_FMT_PEM);
    return result > 0 ? NULL
                      : blame(tls, FILE_CLIENT_CA, "cannot be used", gnutls_strerror(result));
}

void keyring_release(struct keyring *keyring)
{
    if (keyring != NULL && --keyring->holder_count == 0) {
        gnutls_certificate_free_credentials(keyring->credentials);
        free(keyring);
    }
}

/* NULL, or why the old keyring stays. */
static char *replace_keyring(struct tls *tls, const struct contents *contents)
{
    if (contents->error != NULL) {
        return memory_string(contents->error);
    }
    struct keyring *keyring = memory_new(1, sizeof *keyring);
    keyring->holder_count = 1;
    memory_require(gnutls_certificate_allocate_credentials(&keyring->credentials) == 0);
    char *error = add_pair(tls, keyring, contents->files);
    if (error == NULL && tls->paths[FILE_CLIENT_CA] != NULL) {
        error = add_client_ca(tls, keyring, &contents->files[FILE_CLIENT_CA]);
    }
    if (error != NULL) {
        keyring_release(keyring);
        return error;
    }
    keyring_release(tls->keyring);
    tls->keyring = keyring;
    return NULL;
}

static void reload_if_changed(struct tls *tls)
{
    struct contents contents = contents_read(tls);
    if (note_if_new(tls, &contents)) {
        char *error = replace_keyring(tls, &contents);
        if (error != NULL) {
            log_warn("HTTP keeps its old certificates: %s", error);
        } else {
            log_info("HTTP has loaded new certificates");
        }
        free(error);
    }
    contents_free(&contents);
}

struct tls *tls_open(const struct config *config, char **error)
{
    struct tls *tls = memory_new(1, sizeof *tls);
    *tls = (struct tls){.paths = {config->tls.cert, config->tls.key, config->tls.client_ca}};
    struct contents contents = contents_read(tls);
    note_if_new(tls, &contents);
    char *cause = replace_keyring(tls, &contents);
    contents_free(&contents);
    if (cause != NULL) {
        *error = config_message(config, config->tls.line, "%s", cause);
        free(cause);
        tls_close(tls);
        return NULL;
    }
    return tls;
}

void tls_close(struct tls *tls)
{
    if (tls != NULL) {
        keyring_release(tls->keyring);
        free(tls);
    }
}

static bool has_certificate(gnutls_session_t session)
{
    unsigned count = 0;
    return gnutls_certificate_get_peers(session, &count) != NULL && count > 0;
}

static int verify_client(gnutls_session_t session)
{
    if (!has_certificate(session)) {
        return 0;
    }
    gnutls_typed_vdata_st purpose = {.type = GNUTLS_DT_KEY_PURPOSE_OID,
                                     .data = (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT};
    unsigned faults = 0;
    if (gnutls_certificate_verify_peers(session, &purpose, 1, &faults) == 0 && faults == 0) {
        return 0;
    }
    const bool is_untimely = (faults & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED)) != 0;
    log_warn("HTTP refuses a client's certificate: %s",
             is_untimely ? "it has expired or is not yet valid"
                         : "tls.client_ca did not issue it to a client");
    /* libmicrohttpd would only hang up. */
    gnutls_alert_send(session, GNUTLS_AL_FATAL,
                      is_untimely ? GNUTLS_A_CERTIFICATE_EXPIRED : GNUTLS_A_BAD_CERTIFICATE);
    return GNUTLS_E_CERTIFICATE_ERROR;
}

struct keyring *tls_adopt(struct tls *tls, gnutls_session_t session, int64_t now_ms)
{
    if (now_ms - tls->read_ms >= REREAD_MS) {
        tls->read_ms = now_ms;
        reload_if_changed(tls);
    }
    memory_require(
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->keyring->credentials) == 0);
    if (tls->paths[FILE_CLIENT_CA] != NULL) {
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
        gnutls_session_set_verify_function(session, verify_client);
    }
    tls->keyring->holder_count++;
    return tls->keyring;
}

bool tls_is_established(gnutls_session_t session)
{
    char *description = gnutls_session_get_desc(session);
    const bool is_established = description != NULL;
    gnutls_free(description);
    return is_established;
}

bool tls_lacks_certificate(const struct tls *tls, gnutls_session_t session)
{
    return tls->paths[FILE_CLIENT_CA] != NULL && !has_certificate(session);
}
