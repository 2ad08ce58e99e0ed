package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"cdcd/internal/monitor"
	"cdcd/internal/ops"
	"cdcd/internal/pipeline"
	"cdcd/internal/status"
)

func (a *app) runCommand() *cobra.Command {
	return a.daemon(&cobra.Command{
		Use: "run", Short: "Load what is new, then follow the binlog",
		Long: "Load the tables that are new, then follow the binlog. It outlasts outages of any server.\n" +
			"A second run of the same pipeline waits as a standby. SIGHUP reloads the configuration.",
		Example: "  cdcd run\n  cdcd run --once    # from a scheduler",
	}, role{captures: true, applies: true, run: (*pipeline.Daemon).Run})
}

func (a *app) captureCommand() *cobra.Command {
	return a.daemon(&cobra.Command{
		Use: "capture", Short: "The first half of run: from MySQL to Kafka",
		Example: "  cdcd capture\n  cdcd capture --source east    # on a machine beside that source",
	}, role{captures: true, run: (*pipeline.Daemon).Capture})
}

func (a *app) applyCommand() *cobra.Command {
	return a.daemon(&cobra.Command{
		Use: "apply", Short: "The second half of run: from Kafka to PostgreSQL",
		Example: "  cdcd apply\n  cdcd apply --once",
	}, role{applies: true, run: (*pipeline.Daemon).Apply})
}

// role is the part of a pipeline that a daemon runs.
type role struct {
	captures, applies bool
	run               func(*pipeline.Daemon, context.Context) error
}

// daemon gives a command the flags and the action of a role.
func (a *app) daemon(c *cobra.Command, r role) *cobra.Command {
	d := &pipeline.Daemon{}
	c.Flags().BoolVar(&d.Once, "once", false, "exit once all that was committed before the start is done")
	if r.captures {
		c.Flags().BoolVar(&d.NewSource, "new-source", false,
			"accept a source that the history did not come from, and read every table again")
	}
	if r.applies {
		c.Flags().BoolVar(&d.Reseed, "reseed", false, "begin a new stream in Kafka from the position in PostgreSQL")
	}
	c.Flags().StringSliceVar(&a.sources, "source", nil, "run only the source with this `NAME`; may be repeated")
	c.Args = cobra.NoArgs
	c.RunE = a.monitored(func(ctx context.Context, o *ops.Operator, m *monitor.Monitor, _ []string) error {
		d.Config, d.Log, d.Observer, d.Reconfigured = o.Config, o.Log, m, m.Reconfigure
		d.Choose(a.sources)
		var sink *monitor.StatusReader
		if r.applies {
			sink = &monitor.StatusReader{Status: o.Status, Activity: o.Activity}
		}
		stopMonitor, err := m.Start(ctx, !d.Once, sink)
		if err != nil {
			return err
		}
		stopReloading := a.reloadOnHangup(ctx, d)
		err = r.run(d, ctx)
		stopReloading()
		stopMonitor()
		switch {
		case ctx.Err() != nil && !d.Once:
			d.Log.Info("stopped by a signal")
			return nil
		case err != nil:
			return err
		case !r.applies:
			return leftBehindError(d.LeftBehind())
		}
		current, err := o.Status(ctx)
		if err != nil {
			return err
		}
		return leftBehindError(slices.DeleteFunc(current.Tables, func(t status.Table) bool {
			return len(a.sources) > 0 && !slices.Contains(a.sources, t.Server)
		}))
	})
	return c
}

// reloadOnHangup has a daemon read the configuration file again at each SIGHUP, until the returned function is called.
func (a *app) reloadOnHangup(ctx context.Context, d *pipeline.Daemon) (stop func()) {
	hangups := make(chan os.Signal, 1)
	if !d.Once {
		signal.Notify(hangups, syscall.SIGHUP)
	}
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-hangups:
				a.reload(d)
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

func (a *app) reload(d *pipeline.Daemon) {
	cfg, err := a.loadConfig(a.configFile)
	if err == nil {
		err = d.Reload(cfg)
	}
	if err != nil {
		d.Log.Error("the new configuration is refused, and the old one stays in force", "error", err)
	}
}

// leftBehindError names each table that is stopped or waiting, with its cause, or is nil.
func leftBehindError(tables []status.Table) error {
	var causes []error
	for _, t := range tables {
		switch {
		case t.Faulty():
			causes = append(causes, stoppedError([]status.Table{t}))
		case t.Waiting:
			causes = append(causes, fmt.Errorf("%s is left behind: %s", t.Label(), t.Reason))
		}
	}
	if causes == nil {
		return nil
	}
	return unsound{errors.Join(causes...)}
}

// stoppedError names each stopped table with its cause, or is nil.
func stoppedError(stopped []status.Table) error {
	var causes []error
	for _, t := range stopped {
		causes = append(causes, fmt.Errorf("%s is stopped: %s", t.Label(), t.Reason))
	}
	if causes == nil {
		return nil
	}
	return unsound{errors.Join(causes...)}
}
