# Generated inputs of the writers.

# Scripts, styles and pages go into the binary: each becomes a list of bytes to #include.

EMBEDDED := $(wildcard $(addprefix user/output/*/*.,html css js) $(addprefix user/diff/*.,css js))
GENERATED += $(EMBEDDED:user/%=build/generated/%.inc)

build/generated/%.inc: user/%
	@mkdir -p $(@D)
	@od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g" > $@
	@echo 0 >> $@

SOURCES += build/generated/profile.pb-c.c
GENERATED += build/generated/profile.pb-c.h

build/generated/%.pb-c.c build/generated/%.pb-c.h: user/output/pprof/%.proto
	@mkdir -p $(@D)
	@protoc-c --proto_path=$(<D) --c_out=$(@D) $<
