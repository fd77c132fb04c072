#include "cli/commands.h"

int main(void)
{
    return STATUS_USAGE;
}
