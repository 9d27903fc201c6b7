// Command soak subjects five real daemons to random faults, and checks Holdfast's promises after each.
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

func main() {
	duration := flag.Duration("duration", 30*time.Minute, "how long to begin new faults")
	seed := flag.Uint64("seed", 0, "repeats a run's faults (default random)")
	flag.Parse()
	if *duration <= 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "soak: -duration must be positive, and there are no arguments")
		os.Exit(2)
	}
	lab.Enter()
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1e9)
	}
	fmt.Printf("Seed %d, for %s\n", *seed, *duration)
	if err := lab.Run("soak", func(t lab.TB) { newSoak(t, *seed).run(*duration) }); err != nil {
		fmt.Fprintf(os.Stderr, "%v\n\nFAILED. For the same faults: go run ./test/soak -seed %d\n", err, *seed)
		os.Exit(1)
	}
	fmt.Println("Passed.")
}
