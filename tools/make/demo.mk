.PHONY: demo demo-picture

demo: all build/demo/heat
	@tools/demo/run build/kprof-bpf build/demo/heat

# The picture in the README and the manual. It needs Chromium.
demo-picture: demo
	chromium --headless --no-sandbox --disable-gpu --hide-scrollbars --enable-features=OverlayScrollbar \
	    --log-level=3 --user-data-dir=build/demo/chromium --window-size=1240,1180 \
	    --screenshot=docs/report.png file://$(CURDIR)/build/demo/heat.html

build/demo/heat: tools/demo/heat.c
	@mkdir -p $(@D)
	@echo "  CC   $<"
	@$(CC) -std=gnu11 $(WARNINGS) -O2 -g -fno-optimize-sibling-calls -o $@ $< -lOpenCL
