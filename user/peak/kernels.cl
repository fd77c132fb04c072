/* Built once for each vector type T. Every kernel takes the same arguments. */

#define ARGUMENTS global const T *in, global float *out, float factor

/* Using every lane keeps the compiler from dropping some. */
#define SUM_1(v) (v)
#define SUM_2(v) ((v).lo + (v).hi)
#define SUM_4(v) SUM_2((v).lo + (v).hi)
#define SUM_16(v) SUM_4((v).s0123 + (v).s4567 + (v).s89ab + (v).scdef)

#define FOUR_TIMES(statement) statement statement statement statement

float read_every(global const T *in, size_t step)
{
    T sum = 0;

    FOUR_TIMES(FOUR_TIMES(sum += *in; in += step;))
    return SUM(sum);
}

/* Each work group reads one block. */
kernel void read_blocks(ARGUMENTS)
{
    size_t first = get_group_id(0) * get_local_size(0) * READS + get_local_id(0);

    out[get_global_id(0)] = read_every(in + first, get_local_size(0));
}

/* All work items sweep the buffer together. */
kernel void read_sweeps(ARGUMENTS)
{
    out[get_global_id(0)] = read_every(in + get_global_id(0), get_global_size(0));
}

/* Each mad() waits for the one before it, as in clpeak. */
kernel void one_chain(ARGUMENTS)
{
    T a = in[get_local_id(0)];

    for (int i = 0; i < MULTIPLY_ADDS / WIDTH / 16; i++) {
        FOUR_TIMES(FOUR_TIMES(a = mad(a, (T)factor, (T)factor);))
    }
    out[get_global_id(0)] = SUM(a);
}

/* Eight are in flight at once, which fills a CPU's pipelines; and some runtimes fuse these only. */
kernel void eight_chains(ARGUMENTS)
{
    T a = in[get_local_id(0)], b = a + 1, c = a + 2, d = a + 3;
    T e = a + 4, f = a + 5, g = a + 6, h = a + 7;

    for (int i = 0; i < MULTIPLY_ADDS / WIDTH / 32; i++) {
        FOUR_TIMES(a = a * factor + factor; b = b * factor + factor; c = c * factor + factor;
                   d = d * factor + factor; e = e * factor + factor; f = f * factor + factor;
                   g = g * factor + factor; h = h * factor + factor;)
    }
    out[get_global_id(0)] = SUM(a + b + c + d + e + f + g + h);
}
