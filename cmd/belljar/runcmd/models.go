package runcmd

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/protocol/catalog"
)

func newModels() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "models",
		Short: "List the models whose prices and limits belljar knows",
		Long: "List the models that belljar knows. Rates are in USD per million tokens.\n" +
			"Each row was read from its source, and none was checked against a bill. model.price overrides a row.",
		Example: "  belljar models\n  belljar models --json",
		Args:    cli.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			rows := catalog.Rows()
			table := [][]string{{
				"MODEL", "INPUT", "OUTPUT", "CACHE READ", "WRITE", "LONG WRITE", "CONTEXT", "MAX OUTPUT", "OTHER RATES", "DATE", "SOURCE",
			}}
			for _, row := range rows {
				p := row.Price
				table = append(table, []string{
					row.Name, p.Input.String(), p.Output.String(), rate(p.CacheRead), rate(p.CacheWrite), rate(p.CacheWrite1H),
					fmt.Sprint(row.ContextTokens), fmt.Sprint(row.MaxOutputTokens), otherRates(p), row.Date, row.Source,
				})
			}
			return cli.PrintResult(cmd, rows, table)
		},
	}
	cli.JSONFlag(cmd)
	return cmd
}

func rate(usd *money.USD) string {
	if usd == nil {
		return "-"
	}
	return usd.String()
}

// otherRates describes the price of a long context, and the multipliers.
func otherRates(p catalog.Price) string {
	var parts []string
	if long := p.LongContext; long != nil {
		parts = append(parts, fmt.Sprintf("%s/%s above %d", long.Input, long.Output, long.Above))
	}
	for _, tier := range slices.Sorted(maps.Keys(p.Multipliers)) {
		parts = append(parts, fmt.Sprintf("%s %gx", tier, p.Multipliers[tier]))
	}
	if parts == nil {
		return "-"
	}
	return strings.Join(parts, ", ")
}
