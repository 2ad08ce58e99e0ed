// Command cdcd keeps zipper tables in PostgreSQL from a MySQL binlog.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"cdcd/internal/config"
	"cdcd/internal/monitor"
	"cdcd/internal/ops"
)

// The exit statuses besides 0.
const (
	exitFailed = 1
	exitUsage  = 2
	// exitUnsound says that the command ran, and found a stopped table or a difference.
	exitUnsound = 3
	exitTimeout = 4
)

// unsound marks an error as one of exitUnsound.
type unsound struct{ error }

func main() {
	// The live heap is bounded by the batches in flight. Collecting by a limit, rather than
	// by a ratio, is cheaper for a small heap and tighter for a large row.
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(176 << 20)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// app is what every command shares.
type app struct {
	configFile string
	// sources holds those that --source names.
	sources  []string
	out, err io.Writer
	// started is set once the command line has been accepted.
	started bool
}

func execute(ctx context.Context, args []string, out, errOut io.Writer) int {
	a := &app{out: out, err: errOut}
	root := &cobra.Command{
		Use:   "cdcd",
		Short: "Keep day-by-day history of MySQL tables in PostgreSQL",
		Long: "cdcd follows a MySQL binlog and keeps zipper tables (SCD type 2) in PostgreSQL:\n" +
			"for every day, the versions valid on it are the rows that the source held at its end.",
		Example: `  cdcd init --source mysql://cdcd@db:3306 --sink postgres://cdcd@dw/warehouse
  cdcd check
  cdcd run`,
		Version: version(), SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().StringVar(&a.configFile, "config", "cdcd.yaml", "the configuration `FILE`")
	cobra.EnableCommandSorting = false
	root.AddCommand(a.initCommand(), a.checkCommand(), a.runCommand(), a.captureCommand(), a.applyCommand(),
		a.statusCommand(), a.waitCommand(), a.showCommand(), a.verifyCommand(), a.importCommand(),
		a.rewindCommand(), a.forgetCommand(), a.versionCommand())
	for _, command := range root.Commands() {
		run := command.RunE
		command.RunE = func(c *cobra.Command, args []string) error {
			a.started = true
			return run(c, args)
		}
	}
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(errOut)

	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !a.started:
		a.complain("%v\nsee %s --help", err, command.CommandPath())
		return exitUsage
	case ctx.Err() != nil:
		a.complain("interrupted")
		return exitFailed
	}
	a.complain("%v", err)
	return exitStatus(err)
}

func exitStatus(err error) int {
	switch {
	case errors.As(err, new(config.Error)):
		return exitUsage
	case errors.As(err, new(unsound)), errors.As(err, new(ops.Unusable)):
		return exitUnsound
	case errors.Is(err, ops.ErrTimeout):
		return exitTimeout
	}
	return exitFailed
}

func (a *app) print(format string, args ...any) { _, _ = fmt.Fprintf(a.out, format+"\n", args...) }

func (a *app) complain(format string, args ...any) {
	_, _ = fmt.Fprintf(a.err, "cdcd: "+format+"\n", args...)
}

// runE is what cobra runs for a command.
type runE = func(*cobra.Command, []string) error

// The actions of commands, without the monitor and with it.
type (
	action          = func(ctx context.Context, o *ops.Operator, args []string) error
	monitoredAction = func(ctx context.Context, o *ops.Operator, m *monitor.Monitor, args []string) error
)

// operate makes a command of an action on the configured pipeline.
func (a *app) operate(act action) runE { return a.monitored(withoutMonitor(act)) }

// read is operate for an action that needs only the sink.
func (a *app) read(act action) runE { return a.configured(config.LoadForReader, withoutMonitor(act)) }

// monitored is operate for an action that needs the monitor too.
func (a *app) monitored(act monitoredAction) runE { return a.configured(a.loadConfig, act) }

func (a *app) loadConfig(file string) (*config.Config, error) { return config.Load(file, a.sources...) }

func withoutMonitor(act action) monitoredAction {
	return func(ctx context.Context, o *ops.Operator, _ *monitor.Monitor, args []string) error {
		return act(ctx, o, args)
	}
}

func (a *app) configured(load func(file string) (*config.Config, error), act monitoredAction) runE {
	return func(command *cobra.Command, args []string) error {
		cfg, err := load(a.configFile)
		if err != nil {
			return err
		}
		console := monitor.NewConsole(a.err)
		defer console.Close()
		log := monitor.NewLog(cfg.Log, console)
		m := monitor.New(cfg, log, console)
		return act(command.Context(), &ops.Operator{Config: cfg, Log: log, Observer: m}, m, args)
	}
}
