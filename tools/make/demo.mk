.PHONY: demo

demo: all build/demo/heat
	@tools/demo/run build/kprof-bpf build/demo/heat

build/demo/heat: tools/demo/heat.c
	@mkdir -p $(@D)
	@echo "  CC   $<"
	@$(CC) -std=gnu11 $(WARNINGS) -O2 -g -fno-optimize-sibling-calls -o $@ $< -lOpenCL
