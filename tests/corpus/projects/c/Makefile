CFLAGS = -O2 -Wall -MMD

build/count: build/main.o build/libwords.a
	$(CC) -o $@ $^

build/libwords.a: build/words.o
	$(AR) rcs $@ $^

build/%.o: src/%.c
	@mkdir -p build
	$(CC) $(CFLAGS) -c -o $@ $<

check: build/count
	test "$$(build/count 'one two three')" = 3

clean:
	rm -rf build

-include build/*.d
.PHONY: check clean
