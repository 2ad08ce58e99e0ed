package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"cdcd/internal/monitor"
	"cdcd/internal/pipeline"
	"cdcd/internal/sink"
)

func (a *app) runCommand() *cobra.Command {
	return a.daemon(&cobra.Command{
		Use: "run", Short: "Load what is new, then follow the binlog",
		Long: "Load the tables that are new, then follow the binlog. It outlasts outages of any server.\n" +
			"A second run of the same pipeline waits as a standby.",
		Example: "  cdcd run\n  cdcd run --once    # from a scheduler",
	}, true, true, (*pipeline.Pipeline).Run)
}

func (a *app) captureCommand() *cobra.Command {
	return a.daemon(&cobra.Command{
		Use: "capture", Short: "The first half of run: from MySQL to Kafka", Example: "  cdcd capture",
	}, true, false, (*pipeline.Pipeline).Capture)
}

func (a *app) applyCommand() *cobra.Command {
	return a.daemon(&cobra.Command{
		Use: "apply", Short: "The second half of run: from Kafka to PostgreSQL", Example: "  cdcd apply\n  cdcd apply --once",
	}, false, true, (*pipeline.Pipeline).Apply)
}

func (a *app) daemon(c *cobra.Command, captures, applies bool, run func(*pipeline.Pipeline, context.Context) error) *cobra.Command {
	var once, newSource, reseed bool
	c.Flags().BoolVar(&once, "once", false, "exit once all that was committed before the start is done")
	if captures {
		c.Flags().BoolVar(&newSource, "new-source", false, "accept a source that the history did not come from, and read every table again")
	}
	if applies {
		c.Flags().BoolVar(&reseed, "reseed", false, "begin a new stream in Kafka from the position in PostgreSQL")
	}
	c.Args = cobra.NoArgs
	c.RunE = a.with(func(ctx context.Context, p *pipeline.Pipeline, m *monitor.Monitor, _ []string) error {
		p.Once, p.NewSource, p.Reseed = once, newSource, reseed
		stop, err := m.Start(ctx, !once, applies)
		if err != nil {
			return err
		}
		err = run(p, ctx)
		switch stop(); {
		case ctx.Err() != nil && !once:
			p.Log.Info("stopped by a signal")
			return nil
		case err != nil:
			return err
		case !applies:
			var stopped []sink.TableStatus
			for _, source := range slices.Sorted(maps.Keys(p.Stopped)) {
				stopped = append(stopped, sink.TableStatus{Source: source, Reason: p.Stopped[source]})
			}
			return stoppedError(stopped)
		}
		status, err := p.Status(ctx)
		if err != nil {
			return err
		}
		return stoppedError(status.Stopped())
	})
	return c
}

// stoppedError names each stopped table with its cause, or is nil.
func stoppedError(stopped []sink.TableStatus) error {
	var causes []error
	for _, t := range stopped {
		causes = append(causes, fmt.Errorf("%s is stopped: %s", t.Source, t.Reason))
	}
	if causes == nil {
		return nil
	}
	return unsound{errors.Join(causes...)}
}
