# Scripts, styles and pages go into the binary: each becomes a list of bytes to #include.

EMBEDDED := $(wildcard $(addprefix user/output/*/*.,html css js))
GENERATED += $(EMBEDDED:user/%=build/generated/%.inc)

build/generated/%.inc: user/%
	@mkdir -p $(@D)
	@od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g" > $@
	@echo 0 >> $@
