package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/sink"
)

// Status reads the pipeline's state from the sink.
func (p *Pipeline) Status(ctx context.Context) (*sink.Status, error) {
	s, err := sink.Open(ctx, p.Config)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.Status(ctx)
}

// Find opens the sink and returns the tables that some names mean; all of them if there are none.
func (p *Pipeline) Find(ctx context.Context, names []string) (*sink.Sink, []sink.TableStatus, error) {
	s, err := sink.Open(ctx, p.Config)
	if err != nil {
		return nil, nil, err
	}
	status, err := s.Status(ctx)
	if err == nil && len(status.Tables) == 0 {
		err = sink.ErrNoHistory
	}
	var tables []sink.TableStatus
	if err == nil {
		tables, err = status.Find(names)
	}
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	return s, tables, nil
}

// FindHistory is Find for one name. Of a table that is listed twice, it picks the history.
func (p *Pipeline) FindHistory(ctx context.Context, name string) (*sink.Sink, sink.TableStatus, error) {
	s, targets, err := p.Find(ctx, []string{name})
	if err != nil {
		return nil, sink.TableStatus{}, err
	}
	return s, targets[max(0, slices.IndexFunc(targets, func(t sink.TableStatus) bool { return t.Mode == change.History }))], nil
}

// Wait returns when a day is complete in the tables, or with those that have stopped short of it.
func (p *Pipeline) Wait(ctx context.Context, names []string, day string, timeout time.Duration) (stopped []sink.TableStatus, err error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	cause := errors.New("the sink has not answered")
	err = p.retry(ctx, "wait", func(ctx context.Context, working func()) error {
		for {
			s, tables, err := p.Find(ctx, names)
			if ctx.Err() == nil {
				cause = err
			}
			if err != nil {
				return err
			}
			s.Close()
			working()
			tables = slices.DeleteFunc(tables, func(t sink.TableStatus) bool {
				return t.Complete >= day || t.State == change.Dropped && t.Complete == ""
			})
			if stopped = (&sink.Status{Tables: tables}).Stopped(); len(tables) == 0 || len(stopped) > 0 {
				return nil
			}
			cause = fmt.Errorf("%s is %s, and complete through %q", tables[0].Source, tables[0].State, tables[0].Complete)
			if err := sleep(ctx, time.Second); err != nil {
				return err
			}
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s is not complete after %v: %w", day, timeout, cause)
	} else if len(stopped) == 0 {
		return nil, err
	}
	return stopped, err
}
