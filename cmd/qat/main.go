package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/mpi"
)

// version is set when a release is linked.
var version string

// gcPercent is how much garbage may gather. Tensors hold no pointers, so collecting often costs little.
const gcPercent = 40

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	os.Exit(run(ctx, os.Args[1:], &console{stdout: os.Stdout, stderr: os.Stderr}))
}

// run runs a command line and returns its exit status.
func run(ctx context.Context, args []string, c *console) int {
	root := rootCommand(c)
	root.SetArgs(args)
	var cmd *cobra.Command
	stderr := c.stderr
	err := mpi.Run(func(team train.Team) (err error) {
		c.team = team
		if !c.leads() {
			c.stdout, c.stderr = io.Discard, io.Discard
		}
		root.SetOut(c.stdout)
		root.SetErr(c.stderr)
		cmd, err = root.ExecuteContextC(ctx)
		return err
	})
	c.endProgress()
	c.stderr = stderr // another rank's failure comes back only if rank 0 has not ended the job
	if err == nil {
		return 0
	}
	f := failure{err.Error(), "failure"}
	switch _, wrongUsage := errors.AsType[usageError](err); {
	case errors.Is(err, context.Canceled):
		f = failure{"interrupted", "interrupted"}
	case wrongUsage || !c.started && cmd != nil:
		f.Kind = "usage"
	case errors.As(err, new(modelError)):
		f.Kind = "model"
	}
	// Flags are not parsed past one that is wrong.
	c.json = c.json || !c.started && slices.Contains(args, "--json")
	_ = c.finish(f) // the next line reports it anyway
	c.progressf("qat: %s", f.Error)
	if f.Kind == "usage" {
		c.progressf("Run \"%s --help\" for usage.", cmd.CommandPath())
		return 2
	}
	return 1
}

// A failure is what --json prints in place of a result.
type failure struct {
	Error string `json:"error"`
	Kind  string `json:"kind"`
}

// A usageError is a command line that is wrong whatever the files hold.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func rootCommand(c *console) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "qat",
		Short: "Train Keras models with quantization, and export exact integer models",
		Example: `  qat inspect model.keras
  qat train model.keras --data data.npz --weight-bits 4 -o model4.keras
  qat convert model4.keras -o model.tflite -o model.c
  qat eval model.tflite --data data.npz`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(*cobra.Command, []string) error {
			return usagef("want a command, such as train or convert")
		},
	}
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		root.Version = info.Main.Version
	}
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print the result, or the failure, as one JSON object")
	root.PersistentFlags().IntVar(&c.threads, "threads", 0, "use at most `N` threads (default: all cores)")
	root.PersistentFlags().Uint64Var(&c.seed, "seed", 0,
		"seed `N` for data order, augmentation, dropout and random inputs")
	root.AddCommand(
		trainCommand(c),
		quantizeCommand(c),
		convertCommand(c),
		evalCommand(c),
		predictCommand(c),
		inspectCommand(c),
		reportCommand(c),
		benchCommand(c),
	)
	return root
}

// modelCommand completes cmd as a command whose one argument is a model.
func modelCommand(c *console, cmd *cobra.Command, run func(ctx context.Context, path string) error) *cobra.Command {
	cmd.Flags().SortFlags = false
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("want one model file, got %d arguments", len(args))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if c.threads < 0 {
			return usagef("--threads: want a positive number, got %d", c.threads)
		}
		if c.team != nil && cmd.Name() != "train" {
			return usagef("only train shares its work among ranks, and %s was started on %d", cmd.Name(), c.team.Size())
		}
		runtime.GOMAXPROCS(c.threads)
		c.started = true
		if _, err := integer.Kernels(); err != nil {
			return err
		}
		if err := run(train.WithProgress(cmd.Context(), c.stages()), args[0]); err != nil {
			return err
		}
		return c.lost
	}
	return cmd
}

// require marks flags that cmd cannot do without.
func require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// offer gives the shell the values of a flag.
func offer(cmd *cobra.Command, name string, values ...string) {
	complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
}

// refuse returns a usage error if one of the named flags was given.
func refuse(cmd *cobra.Command, reason string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return usagef("--%s has no effect %s", name, reason)
		}
	}
	return nil
}
