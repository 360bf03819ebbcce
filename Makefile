FUZZTIME   ?= 10s
BENCHFLAGS ?=
SEED       ?= 1
# The race detector needs a C compiler.
RACE       ?= $(shell test "$$(go env CGO_ENABLED)" = 1 && command -v $$(go env CC) >/dev/null && echo -race)

MODULES := . rowmap e2e
TOOLS   := $(shell scripts/cache-dir)/bin

.PHONY: build dist demo test e2e bench lint fuzz soak soak-faults

build:
	CGO_ENABLED=0 go build -trimpath -o bin/carpool ./cmd/carpool

dist:
	scripts/dist

demo: build
	@scripts/install server
	@exec bin/carpool demo

test:
	@scripts/install server
	go test $(RACE) ./...
	go -C rowmap test $(RACE) ./...

# `make test` prefers MariaDB, so the root module's turn here is MySQL. Go's test cache cannot
# see that choice, nor the programs that e2e builds and runs, hence -count=1.
e2e:
	@scripts/install mariadb mysql valkey clients chromium prometheus
	CARPOOL_TEST_SERVERS=mysql go test -count=1 $(RACE) ./internal/mysql/... ./internal/ingest ./internal/testbed
	CARPOOL_TEST_SERVERS=mysql go test -count=1 $(RACE) ./cmd/carpool -run BenchSQL
	CARPOOL_TEST_SERVERS=mariadb,mysql go -C e2e test -count=1 $(RACE) ./...

bench:
	@scripts/install $(if $(findstring mysql,$(BENCHFLAGS)),mysql,mariadb) sysbench haproxy valkey
	@go -C e2e build -o ../bin/bench ./bench
	@PATH="$$PATH:/usr/sbin:$(TOOLS)" exec bin/bench $(BENCHFLAGS)

lint:
	@scripts/install golangci-lint typescript
	"$(TOOLS)/../clients/typescript-node/node_modules/.bin/tsc" --checkJs -p internal/admin/dashboard
	for module in $(MODULES); do (cd $$module && go vet ./... && "$(TOOLS)/golangci-lint" run ./...) || exit; done

fuzz:
	@scripts/install server
	scripts/fuzz $(FUZZTIME)
	cd rowmap && ../scripts/fuzz $(FUZZTIME)

soak:
	@scripts/install server
	go test ./internal/mysql -v -count=1 -timeout 2h -run '^TestRandomStatements$$' -statements 100000 -seed $(SEED)

soak-faults: export CARPOOL_TEST_SERVERS = mariadb,mysql
soak-faults:
	@scripts/install mariadb mysql
	go test ./internal/mysql -v -count=1 -timeout 2h -run '^TestNoReadIsStale$$' -pairs 100000
	go -C e2e test ./faults -v -count=1 -timeout 1h -run CrashMatrix -full
	go -C e2e test ./faults -v -count=1 -timeout 2h -run BankSoak -faults 200 -seed $(SEED)
