# `make setup [GOAL...]` installs the packages that the other goals need; alone, all of them.

SETUP_FOR := $(filter-out setup,$(MAKECMDGOALS))
SETUP_LISTS := $(wildcard tools/packages/*.txt)
ifneq ($(SETUP_FOR),)
ifeq ($(filter bench,$(SETUP_FOR)),)
SETUP_LISTS := $(filter-out %/bench.txt,$(SETUP_LISTS))
endif
ifeq ($(filter-out all clean demo lint install deb dist,$(SETUP_FOR)),)
SETUP_LISTS := $(wildcard $(patsubst %,tools/packages/%.txt,build $(SETUP_FOR)))
endif
endif

.PHONY: setup ALWAYS
setup:
	@:

# Remaking an included file comes before every goal, also under -j, and make then starts again,
# so that all rules are read with the new packages in place. It would happen under -n too.
ifneq ($(filter setup,$(MAKECMDGOALS)),)
ifeq ($(MAKE_RESTARTS)$(findstring n,$(firstword -$(MAKEFLAGS))),)
include build/setup.done
build/setup.done: ALWAYS
	@tools/setup $(SETUP_LISTS)
	@mkdir -p $(@D) && touch $@
endif
endif
