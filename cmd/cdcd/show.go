package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"cdcd/internal/monitor"
	"cdcd/internal/pipeline"
	"cdcd/internal/sink"
)

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show TABLE KEY…", Short: "Print one key's chain",
		Long:    "Print the versions of one key, oldest first. A star marks each value that differs from the version before.",
		Example: "  cdcd show app.users 42\n  cdcd show app.order_lines 1001 3    # a key of two columns\n  cdcd show app.ledger -- -7",
		Args:    cobra.MinimumNArgs(2),
		RunE: a.with(func(ctx context.Context, p *pipeline.Pipeline, _ *monitor.Monitor, args []string) error {
			s, target, err := p.FindHistory(ctx, args[0])
			if err != nil {
				return err
			}
			defer s.Close()
			chain, err := s.Chain(ctx, target.Name, args[1:])
			if err != nil {
				return err
			} else if chain.Versions == nil {
				return fmt.Errorf("%s has no version of the key %s", target.Source, strings.Join(args[1:], " "))
			}
			return a.printChain(chain)
		}),
	}
}

func (a *app) printChain(chain *sink.Chain) error {
	w := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	var cells []string
	for _, name := range chain.Columns {
		cells = append(cells, printable(name))
	}
	_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	for n, version := range chain.Versions {
		for i, value := range version {
			if cells[i] = "NULL"; value != nil {
				cells[i] = shorten(printable(*value))
			}
			if n > 0 && i >= 2 {
				if was := chain.Versions[n-1][i]; (was == nil) != (value == nil) || was != nil && *was != *value {
					cells[i] = "*" + cells[i]
				}
			}
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// printable quotes text that would disturb a terminal or a table.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func shorten(text string) string {
	const width = 60
	if short := fmt.Sprintf("%.*s", width, text); short != text {
		return short + "…"
	}
	return text
}
