.PHONY: setup build lint typecheck test test-full demo bench clean

setup:
	@sh scripts/setup.sh

build: setup
	@node scripts/build.js
	@npx tsc --emitDeclarationOnly

lint: setup
	npx biome ci --error-on-warnings .

typecheck: setup
	npx tsc --noEmit

test: build
	npx vitest run

test-full: build
	MAYFLY_TEST_FULL=1 npx vitest run

demo: build
	@node examples/demo/demo.js

bench: build
	@node bench/index.js

clean:
	rm -rf dist .tools
