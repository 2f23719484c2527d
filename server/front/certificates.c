#include "server/front/certificates.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/file.h"
#include "proto/base/text.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/log/log.h"

enum {
    REREAD_US = 1000 * 1000,
    MAX_FILE_BYTES = 4 << 20,
};

struct certificates {
    const struct tls_config *paths;
    const char *door;
    struct pem_texts texts;
    char *logged_error; /* NULL while the files are good */
    int64_t read_us;
};

static char *file_error(const char *key, const char *path, const char *problem, const char *cause)
{
    return memory_printf("tls.%s: %s %s (%s)", key, path, problem, cause);
}

static char *read_text(const char *key, const char *path, char **text)
{
    size_t size = 0;
    char *bytes = file_read(path, MAX_FILE_BYTES, &size);
    if (bytes == NULL) {
        char *error = file_error(key, path, "cannot be read", strerror(errno));
        *text = memory_string("");
        return error;
    }
    *text = memory_string(text_without_bom(text_of(bytes)).data);
    explicit_bzero(bytes, size);
    free(bytes);
    return NULL;
}

static char *read_texts(const struct tls_config *paths, struct pem_texts *texts)
{
    char *error = read_text("cert", paths->cert, &texts->cert);
    if (error == NULL) {
        error = read_text("key", paths->key, &texts->key);
    }
    if (error == NULL && paths->client_ca != NULL) {
        error = read_text("client_ca", paths->client_ca, &texts->client_ca);
    }
    return error;
}

static void free_texts(struct pem_texts *texts)
{
    if (texts->key != NULL) {
        explicit_bzero(texts->key, strlen(texts->key));
    }
    free(texts->cert);
    free(texts->key);
    free(texts->client_ca);
}

static bool is_same(const char *a, const char *b)
{
    return a != NULL && b != NULL ? strcmp(a, b) == 0 : a == b;
}

static bool are_equal(const struct pem_texts *a, const struct pem_texts *b)
{
    return is_same(a->cert, b->cert) && is_same(a->key, b->key) &&
           is_same(a->client_ca, b->client_ca);
}

static gnutls_datum_t datum_of(char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static char *check_list(const char *key, const char *path, gnutls_datum_t pem, time_t *expiry)
{
    gnutls_x509_crt_t *list = NULL;
    unsigned count = 0;
    const int result = gnutls_x509_crt_list_import2(&list, &count, &pem, GNUTLS_X509_FMT_PEM, 0);
    if (result < 0) {
        return file_error(key, path, "does not hold whole PEM certificates",
                          gnutls_strerror(result));
    }
    *expiry = gnutls_x509_crt_get_expiration_time(list[0]);
    for (unsigned i = 0; i < count; i++) {
        gnutls_x509_crt_deinit(list[i]);
    }
    gnutls_free(list);
    return NULL;
}

static char *check_key(const struct tls_config *paths, gnutls_datum_t cert, gnutls_datum_t key)
{
    gnutls_certificate_credentials_t trial = NULL;
    memory_require(gnutls_certificate_allocate_credentials(&trial) == 0);
    const int result = gnutls_certificate_set_x509_key_mem(trial, &cert, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(trial);
    if (result == GNUTLS_E_CERTIFICATE_KEY_MISMATCH) {
        return file_error("key", paths->key, "is not the key of the certificate", paths->cert);
    }
    return result >= 0 ? NULL
                       : file_error("key", paths->key, "does not hold a whole, unencrypted PEM key",
                                    gnutls_strerror(result));
}

static char *check_texts(const struct tls_config *paths, const struct pem_texts *texts)
{
    time_t expiry = 0;
    char *error = NULL;
    if (texts->client_ca != NULL) {
        error = check_list("client_ca", paths->client_ca, datum_of(texts->client_ca), &expiry);
    }
    if (error == NULL) {
        error = check_list("cert", paths->cert, datum_of(texts->cert), &expiry);
    }
    if (error == NULL) {
        error = check_key(paths, datum_of(texts->cert), datum_of(texts->key));
    }
    if (error == NULL && expiry < time(NULL)) {
        log_warn("tls.cert: %s has expired, so clients will refuse it", paths->cert);
    }
    return error;
}

/* NULL, or why the texts stay as they were. */
static char *load(struct certificates *certificates, bool *has_changed)
{
    struct pem_texts fresh = {0};
    char *error = read_texts(certificates->paths, &fresh);
    const bool differs = error == NULL && !are_equal(&certificates->texts, &fresh);
    if (differs) {
        error = check_texts(certificates->paths, &fresh);
    }
    *has_changed = differs && error == NULL;
    free_texts(*has_changed ? &certificates->texts : &fresh);
    if (*has_changed) {
        certificates->texts = fresh;
    }
    return error;
}

struct certificates *certificates_open(const struct config *config, const char *door, char **error)
{
    *error = NULL;
    if (config->tls.cert == NULL) {
        return NULL;
    }
    struct certificates *certificates = memory_new(1, sizeof *certificates);
    *certificates = (struct certificates){.paths = &config->tls, .door = door};
    bool is_loaded = false;
    char *cause = load(certificates, &is_loaded);
    if (!is_loaded) {
        *error = config_message(config, config->tls.line, "%s", cause);
        certificates_close(certificates);
    }
    free(cause);
    return is_loaded ? certificates : NULL;
}

void certificates_close(struct certificates *certificates)
{
    if (certificates != NULL) {
        free_texts(&certificates->texts);
        free(certificates->logged_error);
        free(certificates);
    }
}

bool certificates_refresh(struct certificates *certificates)
{
    const int64_t now_us = clock_now_us();
    if (now_us - certificates->read_us < REREAD_US) {
        return false;
    }
    certificates->read_us = now_us;
    bool has_changed = false;
    char *error = load(certificates, &has_changed);
    const char *logged = certificates->logged_error;
    if (has_changed) {
        log_info("%s has loaded new certificates", certificates->door);
    } else if (error != NULL && (logged == NULL || strcmp(error, logged) != 0)) {
        log_warn("%s keeps its old certificates: %s", certificates->door, error);
    }
    free(certificates->logged_error);
    certificates->logged_error = error;
    return has_changed;
}

const struct pem_texts *certificates_texts(const struct certificates *certificates)
{
    return &certificates->texts;
}
