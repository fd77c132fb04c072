#include "output/html/document.h"

#include "output/columns.h"

#include <string.h>

static const char page[] = {
#include "output/html/page.html.inc"
};

static const char style_sheet[] = {
#include "output/html/page.css.inc"
};

static const char flame_style_sheet[] = {
#include "output/html/flame.css.inc"
};

static const char *const common_scripts[] = {
    (const char[]){
#include "output/html/widgets.js.inc"
    },
    (const char[]){
#include "output/html/names.js.inc"
    },
    (const char[]){
#include "output/html/flame_tree.js.inc"
    },
    (const char[]){
#include "output/html/flame_canvas.js.inc"
    },
    (const char[]){
#include "output/html/flame.js.inc"
    },
};

static void write_declarations(struct json *json)
{
    json_array(json, "columns");
    for (const struct column *column = columns; column->key; column++) {
        json_object(json, NULL);
        json_text(json, "table", column->table_name);
        json_text(json, "group", column->group);
        json_text(json, "name", column->name);
        json_text(json, "title", column->title);
        json_text(json, "unit", column->unit_name);
        json_text(json, "meaning", column->meaning);
        json_text(json, "caveat", column->caveat);
        json_object_end(json);
    }
    json_array_end(json);
}

static const char *after(const char *mark)
{
    return strstr(page, mark) + strlen(mark);
}

static void copy_up_to(FILE *out, const char *text, const char *mark)
{
    fwrite(text, 1, strstr(text, mark) - text, out);
}

struct json *document_begin(FILE *out, const char *style)
{
    copy_up_to(out, page, "{{style}}");
    fputs(style_sheet, out);
    fputs(flame_style_sheet, out);
    fputs(style ?: "", out);
    copy_up_to(out, after("{{style}}"), "{{data}}");
    struct json *json = json_new(out, JSON_IN_HTML);

    json_object(json, NULL);
    json_text(json, "version", KPROF_VERSION);
    write_declarations(json);
    return json;
}

void document_end(FILE *out, struct json *json, const char *const *scripts)
{
    json_object_end(json);
    json_free(json);
    copy_up_to(out, after("{{data}}"), "{{script}}");
    for (size_t i = 0; i < G_N_ELEMENTS(common_scripts); i++)
        fputs(common_scripts[i], out);
    for (; *scripts; scripts++)
        fputs(*scripts, out);
    fputs(after("{{script}}"), out);
}
