/*
 * Each box is a nested <svg>, which clips its text, placed in percent. So the picture fits any
 * window without its script, and zooming changes two attributes a box.
 */
#include "output/flame/flame.h"

#include "base/text.h"
#include "output/caption.h"

#define ROW_HEIGHT 18
#define HEADER_HEIGHT 84
#define NOTE_HEIGHT 18
#define NOTE_CHARACTERS 170
/* Shares of the width. Narrower boxes are left out, which bounds the file, or show no text. */
#define NARROWEST_BOX 0.0001
#define NARROWEST_TEXT 0.02
/*
 * Idle waits are drawn no wider than this share of all the rest. Where the rest is next to nothing,
 * as in a hang, they are the answer, and so they always get this share of the traced time.
 */
#define IDLE_OF_THE_REST 0.25
#define IDLE_OF_THE_RUN 0.01

static const char style_sheet[] = {
#include "output/flame/svg.css.inc"
};

static const char script[] = {
#include "output/flame/svg.js.inc"
};

struct drawing {
    FILE *out;
    const struct flame_style *style;
    const struct flame_box *root;
    double idle_scale;
    uint32_t rows;
    bool has_kind[FLAME_KIND_COUNT];
};

static G_GNUC_PRINTF(2, 3) void print_escaped(FILE *out, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *markup = g_markup_vprintf_escaped(format, args);
    va_end(args);
    fputs(markup, out);
}

static double weight_of(const struct drawing *drawing, const struct flame_box *box)
{
    return drawing->style->is_differential ? box->total[FLAME_BEFORE] + box->total[FLAME_AFTER]
                                           : box->total[0];
}

static double busy_weight_of(const struct drawing *drawing, const struct flame_box *box)
{
    return MAX(weight_of(drawing, box) - box->idle, 0);
}

static double width_of(const struct drawing *drawing, const struct flame_box *box)
{
    return busy_weight_of(drawing, box) + box->idle * drawing->idle_scale;
}

/* Of the picture's width. */
static double share_of(const struct drawing *drawing, const struct flame_box *box)
{
    double whole = width_of(drawing, drawing->root);

    return whole > 0 ? width_of(drawing, box) / whole : 0;
}

static double scale_for_idle(const struct drawing *drawing)
{
    double room = MAX(IDLE_OF_THE_REST * busy_weight_of(drawing, drawing->root),
                      IDLE_OF_THE_RUN * drawing->style->traced_ns);

    return room > 0 && room < drawing->root->idle ? room / drawing->root->idle : 1;
}

static char *describe_idle(const struct drawing *drawing)
{
    double share = drawing->root->idle / weight_of(drawing, drawing->root);

    return g_strdup_printf(
        "The waits of threads that seem to have no work, or are stuck, are pale. "
        "They are %.1f%% of the time, and are drawn narrower than that.",
        share * 100);
}

static void measure(struct drawing *drawing)
{
    for (const struct flame_box *box = drawing->root; box;) {
        bool is_drawn = share_of(drawing, box) >= NARROWEST_BOX;

        if (is_drawn) {
            drawing->rows = MAX(drawing->rows, box->depth + 1);
            drawing->has_kind[box->label->kind] = true;
        }
        box = flame_box_next(box, is_drawn);
    }
}

static char *describe_change(const struct flame_style *style, double before, double after)
{
    g_autofree char *from = style->describe(before);
    g_autofree char *to = style->describe(after);

    if (before == 0 || after == 0)
        return g_strdup_printf("%s → %s, %s", from, to, before == 0 ? "new" : "gone");
    return g_strdup_printf("%s → %s, %+.1f%%", from, to, (after / before - 1) * 100);
}

static char *describe_box(const struct drawing *drawing, const struct flame_box *box)
{
    const struct flame_style *style = drawing->style;

    if (style->is_differential)
        return describe_change(style, box->total[FLAME_BEFORE], box->total[FLAME_AFTER]);
    g_autofree char *weight = style->describe(box->total[0]);
    return g_strdup_printf("%s, %.2f%%", weight, box->total[0] / drawing->root->total[0] * 100);
}

static void write_box(const struct drawing *drawing, const struct flame_box *box, double left)
{
    g_autofree char *description = describe_box(drawing, box);
    bool is_probes = box->label->kind == FLAME_PROBE_COST;
    bool is_idle = box->idle > 0 && box->idle >= weight_of(drawing, box) * (1 - 1e-12);
    double share = share_of(drawing, box);
    uint32_t color = drawing->style->is_differential
                         ? flame_change_color(box->total[FLAME_BEFORE], box->total[FLAME_AFTER])
                         : flame_label_color(box->label);

    print_escaped(
        drawing->out,
        "<svg x=\"%.5f%%\" width=\"%.5f%%\" y=\"%u\" height=\"%d\" class=\"%s%s\">"
        "<title>%s (%s%s%s)</title><rect width=\"100%%\" height=\"100%%\" fill=\"#%06x\"/>"
        "<text x=\"4\" y=\"13\">%s</text></svg>\n",
        left * 100, share * 100, (drawing->rows - 1 - box->depth) * ROW_HEIGHT, ROW_HEIGHT,
        share < NARROWEST_TEXT ? "narrow" : "", is_idle ? " idle" : "", box->label->name,
        description, is_probes ? "; " : "", is_probes ? flame_kind_title(FLAME_PROBE_COST) : "",
        color, box->label->name);
}

static void write_boxes(const struct drawing *drawing)
{
    /* Where the next box of each row starts. */
    g_autofree double *left = g_new0(double, drawing->rows + 1);

    for (const struct flame_box *box = drawing->root; box;) {
        double share = share_of(drawing, box);
        bool is_drawn = share >= NARROWEST_BOX;

        if (is_drawn) {
            write_box(drawing, box, left[box->depth]);
            left[box->depth + 1] = left[box->depth];
        }
        left[box->depth] += share;
        box = flame_box_next(box, is_drawn);
    }
}

static void write_key(FILE *out, uint32_t color, const char *title)
{
    fprintf(out, "<tspan fill=\"#%06x\" class=\"key\">■</tspan> %s\u2003", color, title);
}

static void write_header(const struct drawing *drawing)
{
    FILE *out = drawing->out;

    print_escaped(out,
                  "<text id=\"title\" x=\"1%%\" y=\"28\">%s</text>\n"
                  "<text class=\"note\" x=\"1%%\" y=\"48\">%s</text>\n"
                  "<text id=\"search\" x=\"99%%\" y=\"28\"/>\n"
                  "<text class=\"note\" x=\"1%%\" y=\"70\">",
                  drawing->style->title, drawing->style->subtitle);
    if (drawing->style->is_differential) {
        write_key(out, flame_change_color(0, 1), "grew");
        write_key(out, flame_change_color(1, 1), "unchanged");
        write_key(out, flame_change_color(1, 0), "shrank");
        fputs("Width is both runs together.", out);
    } else {
        for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++)
            if (drawing->has_kind[kind] && flame_kind_title(kind))
                write_key(out, flame_kind_color(kind), flame_kind_title(kind));
    }
    fputs("</text>\n", out);
}

void flame_svg_write(FILE *out, struct flame_tree *tree, const struct flame_style *style)
{
    struct drawing drawing = {.out = out, .style = style, .root = flame_tree_root(tree)};

    flame_tree_sort(tree);
    drawing.idle_scale = scale_for_idle(&drawing);
    measure(&drawing);
    g_autoptr(GPtrArray) notes = caption_wrap(style->notes, NOTE_CHARACTERS);
    if (!drawing.rows)
        g_ptr_array_insert(notes, 0, g_strdup("No stack has any of this weight."));
    if (drawing.idle_scale < 1)
        g_ptr_array_insert(notes, 0, describe_idle(&drawing));
    uint32_t bottom = HEADER_HEIGHT + drawing.rows * ROW_HEIGHT;

    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"1200\" height=\"%u\">\n"
            "<style><![CDATA[\n%s]]></style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            bottom + (notes->len + 1) * NOTE_HEIGHT, style_sheet);
    write_header(&drawing);
    fprintf(out, "<svg id=\"boxes\" x=\"1%%\" y=\"%d\" width=\"98%%\">\n", HEADER_HEIGHT);
    write_boxes(&drawing);
    fputs("</svg>\n<text id=\"reset\" x=\"99%\" y=\"70\"/>\n", out);
    for (guint i = 0; i < notes->len; i++)
        print_escaped(out, "<text class=\"warning\" x=\"1%%\" y=\"%u\">%s</text>\n",
                      bottom + (i + 1) * NOTE_HEIGHT + 4, (const char *)notes->pdata[i]);
    fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
}

bool write_svg(FILE *out, const struct report *report, const struct write_options *options,
               GError **error G_GNUC_UNUSED)
{
    enum weight weight = flames_choose_weight(report, options->weight);
    g_autoptr(FlameTree) tree = flame_tree_new();
    g_autofree char *title = caption_title(report);
    g_autofree char *duration = text_duration((double)report->duration_ns);
    g_autofree char *subtitle = g_strdup_printf("Traced by kprof-bpf for %s. Width is %s.",
                                                duration, flame_unit(weight)->meaning);
    g_auto(GStrv) notes = caption_notes_for(report, weight);

    flame_tree_add_report(tree, report, weight, 0);
    flame_svg_write(out, tree,
                    &(struct flame_style){.title = title,
                                          .subtitle = subtitle,
                                          .notes = (const char *const *)notes,
                                          .describe = flame_unit(weight)->describe,
                                          .traced_ns = (double)report->duration_ns});
    return true;
}
