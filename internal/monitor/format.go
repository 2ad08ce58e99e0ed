package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"cdcd/internal/change"
	"cdcd/internal/status"
)

// Count spells a number of things.
func Count(n int64, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(n) + " " + thing
}

// Bytes spells a size.
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func span(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d >= 48*time.Hour:
		return Count(int64(d.Hours()/24), "day")
	case d >= 2*time.Hour:
		return Count(int64(d.Hours()), "hour")
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1fs", seconds)
}

// Headline sums a pipeline up in one line.
func Headline(s *status.Pipeline) string {
	line := "not running"
	if s.Running {
		line = "running"
	} else if slices.ContainsFunc(s.Sources, func(source status.Source) bool { return source.Running }) {
		line = "partly running"
	}
	if s.SourceTime == nil {
		return line
	}
	line += ", " + position(s)
	if s.Expires == nil {
		return line + "; the log keeps its position for ever"
	}
	return line
}

// SourceHeadline is Headline for one source.
func SourceHeadline(s status.Source) string {
	if s.SourceTime == nil {
		return "not reached yet"
	}
	return Headline(&status.Pipeline{Running: s.Running, SourceTime: s.SourceTime, Lag: s.Lag, Expires: s.Expires})
}

// position gives a pipeline's lag, and its expiry if it has one.
func position(s *status.Pipeline) string {
	line := span(s.Lag) + " behind the source"
	switch {
	case s.Expires == nil:
		return line
	case *s.Expires > 0:
		return line + "; the log keeps its position for another " + span(*s.Expires)
	}
	return line + "; the log may have dropped its position"
}

// Lag spells how far a table is behind the source.
func Lag(t status.Table) string {
	if t.Lag == nil {
		return "-"
	}
	return span(*t.Lag)
}

// Expiry spells the time until the log may drop a table's position.
func Expiry(t status.Table) string {
	switch {
	case t.Lag == nil:
		return "-"
	case t.Expires == nil:
		return "never"
	case *t.Expires <= 0:
		return "overdue"
	}
	return span(*t.Expires)
}

// Note says what a table is waiting for, or why it is stopped.
func Note(t status.Table) string {
	if t.State != change.Loading || t.Read == 0 {
		return t.Reason
	}
	note := fmt.Sprintf("%s: %s of about %s", t.Reason, humanize.Comma(t.Read), Count(max(t.Read, t.Estimate), "row"))
	if t.Left > 0 {
		note += ", " + span(float64(t.Left)) + " left"
	}
	return note
}
