package main

import (
	"context"

	"github.com/spf13/cobra"

	"cdcd/internal/ops"
)

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show TABLE KEY…", Short: "Print one key's chain",
		Long: "Print the versions of one key, oldest first. A star marks each value that differs from the version before.\n" +
			"In a merged history they are those of every shard, unless TABLE names one.",
		Example: `  cdcd show app.users 42
  cdcd show app.order_lines 1001 3    # a key of two columns
  cdcd show app.ledger -- -7`,
		Args: cobra.MinimumNArgs(2),
		RunE: a.read(func(ctx context.Context, o *ops.Operator, args []string) error {
			chain, err := o.Show(ctx, args[0], args[1:])
			if err != nil {
				return err
			}
			return a.printChain(chain)
		}),
	}
}

func (a *app) printChain(chain *ops.Chain) error {
	const bounds = 2 // the first columns, which always differ
	var header []string
	for _, name := range chain.Columns {
		header = append(header, printable(name))
	}
	rows := [][]string{header}
	for n, version := range chain.Versions {
		cells := make([]string, len(version))
		for i, value := range version {
			cells[i] = "NULL"
			if value != nil {
				cells[i] = shorten(printable(*value))
			}
			if n > 0 && i >= bounds && !sameValue(chain.Versions[n-1][i], value) {
				cells[i] = "*" + cells[i]
			}
		}
		rows = append(rows, cells)
	}
	return printTable(a.out, rows)
}

func sameValue(a, b *string) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}
