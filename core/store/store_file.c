/* The store without threads, for commands that open it themselves. */
#include "base/memory.h"
#include "store/actions/temp_tables.h"
#include "store/audit/verify.h"
#include "store/engine/map_task.h"

struct store_file {
    struct database database;
};

struct store_file *store_file_open(const char *directory, enum store_mode mode, struct error *error)
{
    struct store_file *file = memory_new(sizeof *file);
    if (database_open(&file->database, directory, mode, error) < 0 ||
        (mode == STORE_READ_WRITE && temp_tables_create(&file->database, error) < 0))
        store_file_close(&file);
    return file;
}

void store_file_close(struct store_file **file)
{
    if (*file)
        database_close(&(*file)->database);
    free(*file);
    *file = NULL;
}

const char *store_file_chain(const struct store_file *file)
{
    return file->database.chain;
}

int store_file_run(struct store_file *file, enum store_operation operation, struct writer *input,
                   struct document *output, struct error *error)
{
    return operation_run_now(&file->database, operation, input, output, error);
}

int store_file_copy(struct store_file *file, const char *directory, struct error *error)
{
    return database_copy(&file->database, directory, error);
}

int store_file_verify(struct store_file *file, struct verification *verification, struct error *error)
{
    return verify_chain(&file->database, verification, error);
}

int store_file_verify_against(struct store_file *file, const struct verification *verification,
                              const struct checkpoint *earlier, struct error *error)
{
    return verify_against(&file->database, verification, earlier, error);
}
