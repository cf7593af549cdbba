// Bench makes the Go client's calls for tests/bench/shared_memory.py, which gives the protocol.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	adaptpool "adaptpool/client/go"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func parseLengths(text string) (lengths []int) {
	for entry := range strings.SplitSeq(text, ",") {
		lengths = append(lengths, must(strconv.Atoi(entry)))
	}
	return lengths
}

func serve[T adaptpool.Element](client *adaptpool.Client, shape []int, spec adaptpool.Spec) {
	commands := bufio.NewReader(os.Stdin)
	shared := must(adaptpool.Empty[T](client, shape...))
	check(binary.Read(commands, binary.LittleEndian, shared.Data))
	ordinary := adaptpool.Tensor[T]{Shape: shape, Data: slices.Clone(shared.Data)}
	inputs := map[string]adaptpool.AnyTensor{"empty": shared, "ordinary": ordinary}
	pool := func(kind string) adaptpool.Result {
		request := adaptpool.Request{Input: inputs[kind], Specs: []adaptpool.Spec{spec}}
		return must(client.Pool(context.Background(), request))[0]
	}
	for _, kind := range []string{"empty", "ordinary"} {
		data := reflect.ValueOf(pool(kind).Output).FieldByName("Data").Interface()
		check(binary.Write(os.Stdout, binary.LittleEndian, data))
	}
	for {
		var kind string
		var calls int
		if _, err := fmt.Fscanln(commands, &kind, &calls); err != nil {
			return
		}
		for range calls {
			pool(kind)
		}
		fmt.Println()
	}
}

func main() {
	args := os.Args[1:]
	spec := adaptpool.Spec{
		Reduction:     map[string]adaptpool.Reduction{"max": adaptpool.Max, "avg": adaptpool.Avg}[args[3]],
		OutputSize:    parseLengths(args[4]),
		ChannelsLast:  args[5] == "last",
		ReturnIndices: args[6] == "yes",
	}
	map[string]func(*adaptpool.Client, []int, adaptpool.Spec){
		"float32": serve[float32], "float64": serve[float64], "uint8": serve[uint8], "int16": serve[int16],
		"float16": serve[adaptpool.Float16], "bfloat16": serve[adaptpool.BFloat16],
	}[args[1]](must(adaptpool.NewClient(args[0])), parseLengths(args[2]), spec)
}
