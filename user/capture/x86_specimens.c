#include "capture/x86_specimens.h"

#define LABEL(name) ".globl " #name "\n.hidden " #name "\n" #name ":\n"
#define BODY "push %rbp\npop %rbp\n"

__asm__(".pushsection .text\n"                         //
        LABEL(specimen_entry_alone) BODY "ret\n"       //
        LABEL(specimen_with_return_probe) BODY "ret\n" //
        LABEL(specimen_with_exit_site) BODY            //
            LABEL(specimen_exit_site) "ret\n.popsection\n");
