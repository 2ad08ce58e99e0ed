package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/pipeline"
	"cdcd/internal/poll"
	"cdcd/internal/status"
)

// Wait says which day to wait for, in which tables.
type Wait struct {
	Tables    []string
	Day       string
	AllowGaps bool
	// Timeout is 0 for none.
	Timeout time.Duration
}

// Unusable is the error of a day that waiting cannot make complete and exact. It holds a reason for each table.
type Unusable []string

func (u Unusable) Error() string { return strings.Join(u, "\n") }

// ErrTimeout is wrapped by the error of a wait that has run out of time.
var ErrTimeout = errors.New("timed out")

// Wait returns when a day is complete in the tables. It outlasts outages of the sink.
func (o *Operator) Wait(ctx context.Context, w Wait) error {
	if w.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.Timeout)
		defer cancel()
	}
	var unusable Unusable
	cause := errors.New("the sink has not answered")
	retrier := pipeline.Retrier{Part: "wait", Log: o.Log, Observer: o.Observer}
	err := retrier.Run(ctx, func(ctx context.Context, working func()) error {
		return poll.Until(ctx, time.Second, time.Second, func() (bool, error) {
			f, err := o.findOnce(ctx, w.Tables)
			if err != nil {
				if ctx.Err() == nil {
					cause = err
				}
				return false, err
			}
			working()
			var pending string
			pending, unusable = w.judge(f)
			cause = errors.New(pending)
			return pending == "" || unusable != nil, nil
		})
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: %s is not complete after %v: %w", ErrTimeout, w.Day, w.Timeout, cause)
	case unusable != nil:
		return unusable
	}
	return err
}

// findOnce is find on a connection of its own, so that a long wait holds none.
func (o *Operator) findOnce(ctx context.Context, names []string) (*found, error) {
	conn, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return o.find(ctx, conn, names)
}

// judge says what the day still waits for, and why it never will be usable. Both are empty if it is usable now.
func (w Wait) judge(f *found) (pending string, unusable Unusable) {
	merged := map[string]status.Merged{}
	for _, m := range f.pipeline.Merged {
		merged[m.Name] = m
	}
	for _, t := range f.tables {
		subject := t.Label()
		if t.IsShard() {
			subject, t.Created = change.HistoryOf(t.Name), merged[change.HistoryOf(t.Name)].Created
		}
		if refusal := w.refusal(&t, subject); refusal != "" && !slices.Contains(unusable, refusal) {
			unusable = append(unusable, refusal)
		}
		if pending == "" && w.awaits(&t) {
			pending = fmt.Sprintf("%s is %s, and complete through %q", t.Label(), t.State, t.Complete)
			if t.Reason != "" {
				pending += ": " + t.Reason
			}
		}
	}
	// A source that has not come as far may have tables that are not known yet.
	for name, whole := range f.wholeHistories() {
		if m, exists := merged[name]; whole && exists && m.Complete < w.Day && pending == "" {
			pending = fmt.Sprintf("%s is complete through %q, and waits for the source %s", name, m.Complete, m.LastSource)
		}
	}
	for _, source := range f.pipeline.Sources {
		if len(w.Tables) == 0 && source.SourceTime == nil && source.Name != "" && pending == "" {
			pending = "the source " + source.Name + " has not been reached yet"
		}
	}
	return pending, unusable
}

// awaits reports whether a table has yet to complete the day.
func (w Wait) awaits(t *status.Table) bool {
	neverLoaded := t.Complete == "" && (t.State == change.Dropped || t.IsShard() && t.Unconfigured)
	isOver := t.State == change.Dropped && t.Unconfigured
	return t.Complete < w.Day && !neverLoaded && !isOver && w.Day >= t.Joins
}

// refusal says why a table will never have the day as it was, or is empty. subject names what has its first day.
func (w Wait) refusal(t *status.Table, subject string) string {
	gap := slices.IndexFunc(t.Gaps, func(g status.Gap) bool { return g.First <= w.Day && w.Day <= g.Last })
	switch {
	case gap >= 0 && !w.AllowGaps:
		return fmt.Sprintf("%s is approximate in %s: %s; pass --allow-gaps to go on all the same",
			w.Day, t.Label(), t.Gaps[gap].Reason)
	case t.State == change.Dropped && t.Complete == "": // it was gone before its first load
	case w.Day < t.First && !t.Created && t.Mode != change.ModeCurrent:
		return fmt.Sprintf("%s does not hold %s, since its history begins on %s; cdcd import puts earlier days in front",
			subject, w.Day, t.First)
	case t.State == change.Stopped && (w.awaits(t) || t.Damaged):
		return fmt.Sprintf("%s is stopped: %s", t.Label(), t.Reason)
	}
	return ""
}
