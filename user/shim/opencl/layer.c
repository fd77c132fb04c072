#include "shim/opencl/layer.h"

#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define TABLE_ENTRIES (sizeof(cl_icd_dispatch) / sizeof(void *))

cl_icd_dispatch next;

cl_int answer_query(const void *answer, size_t answer_size, size_t size, void *value,
                    size_t *size_out)
{
    if (value && size < answer_size)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, answer, answer_size);
    if (size_out)
        *size_out = answer_size;
    return CL_SUCCESS;
}

EXPORTED cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                               size_t *param_value_size_ret)
{
    static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    static const char name[] = "kprof-bpf";

    if (param_name == CL_LAYER_API_VERSION)
        return answer_query(&version, sizeof(version), param_value_size, param_value,
                            param_value_size_ret);
    if (param_name == CL_LAYER_NAME)
        return answer_query(name, sizeof(name), param_value_size, param_value,
                            param_value_size_ret);
    return CL_INVALID_VALUE;
}

EXPORTED cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                            cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    static cl_icd_dispatch table;
    size_t count = num_entries < TABLE_ENTRIES ? num_entries : TABLE_ENTRIES;

    /* A second loader in the process would turn our one `next` away from the first. */
    if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret || next.clFinish)
        return CL_INVALID_VALUE;
    memcpy(&next, target_dispatch, count * sizeof(void *));
    table = next;
    commands_install(&table);
    queues_install(&table);
    *num_entries_ret = count;
    *layer_dispatch_ret = &table;
    return CL_SUCCESS;
}
