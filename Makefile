MODULES := . pgtemp/pgtempgorm pgtemp/pgtempbun examples/integrations bench/report
OLDEST  := 14
NEWEST  := 18
# A shell command that prints where a PostgreSQL version is, and installs it if need be.
pgbin = PGTEMP_PGBIN=$$(scripts/postgres $(1)) || exit; export PGTEMP_PGBIN; unset DATABASE_URL

.PHONY: help deps demo test test-all test-version lint bench soak fuzz

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

deps: ## install the programs that the tests need, if any is missing
	@scripts/deps go postgres pgbouncer pgpool locales cc

demo: ## run examples/quickstart
	@scripts/deps go $(if $(DATABASE_URL),,postgres)
	@go run ./internal/testing/withdb go run ./examples/quickstart

# By default the race detector maps new memory for each large buffer, and waits a second at each exit.
test: export GORACE := clear_shadow_mmap_threshold=1073741824 atexit_sleep_ms=0
test: deps ## run every test, with the race detector
	@printf '%s\n' $(MODULES) | xargs -P 2 -I {} go -C {} test -race -count 1 -parallel 4 -timeout 20m ./...

test-all: ## run the tests on PostgreSQL 14 to 18
	@set -e; for version in $$(seq $(OLDEST) $(NEWEST)); do $(MAKE) test-version VERSION=$$version; done

test-version: deps ## run the library's tests on one VERSION, without the race detector
	@echo "PostgreSQL $(VERSION)"; $(call pgbin,$(VERSION)); go test -count 1 -timeout 20m ./...

# The linter's cache holds file paths, so one that other checkouts share reports their files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.lint-cache
lint: ## build, vet and lint every module
	@set -e; for module in $(MODULES); do (cd $$module; go build -o /dev/null ./...; go vet ./...; golangci-lint run); done

bench: ## run the comparison, and write the figures in docs/performance.md
	@scripts/deps go
	@new=$$(scripts/postgres $(NEWEST)) && old=$$(scripts/postgres $(OLDEST)) && go -C bench/report run . -docs ../../docs -pgbin "$$new" -older "$$old"

soak: deps ## run the tests' long forms: a fault at every message, the model for a million steps, the incident for ten minutes
	PGTEMP_SOAK=1 go test -count 1 -timeout 1h ./pgtemp/...
	PGTEMP_SOAK=1 go test ./internal/testing/torture -v -count 1 -timeout 6h -run 'TestFault|TestModel|TestIncident'

fuzz: deps ## fuzz each parser for a minute
	go test ./heal -run - -fuzz FuzzParse -fuzztime 1m
	go test ./internal/sqltext -run - -fuzz 'FuzzScan$$' -fuzztime 1m
	go test ./internal/sqltext -run - -fuzz FuzzInputs -fuzztime 1m
	go run ./internal/testing/withdb go test ./internal/sqltext -run - -fuzz FuzzScanAgainstTheServer -fuzztime 1m
	go run ./internal/testing/withdb go test ./internal/sqltext -run - -fuzz FuzzListsAgainstTheServer -fuzztime 1m -fuzzminimizetime 0
