package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const twoSources = "sources:\n  east: {url: mysql://u@e}\n  west: {url: mysql://u@w}\nsink: {url: postgres://u@h/d}\ntimezone: UTC\n"

func parsed(t *testing.T, text string) *Config {
	cfg, err := Parse("cdcd.yaml", []byte(text))
	require.NoError(t, err, text)
	return cfg
}

func TestAnEntryIsMergedByItsTextAlone(t *testing.T) {
	for text, merged := range map[string]bool{
		base + "tables: [a.*]":                                                    false,
		base + "tables: [{name: a.b, into: x.y}]":                                 false,
		base + "tables: [{name: a.*, into: x.y}]":                                 true,
		base + "tables: [{name: a.*, into: 'x.{table}'}]":                         false,
		base + "tables: [{name: a*.*, into: 'x.{table}'}]":                        true,
		base + "tables: [{name: a*.*, into: 'x.{database}_{table}'}]":             false,
		base + "tables: [{name: a.b, into: x.y}, {name: a.c, into: x.y}]":         true,
		twoSources + "tables: [a.b]":                                              true,
		twoSources + "tables: [{name: a.b, from: east}]":                          false,
		twoSources + "tables: [{name: a.*, into: '{source}.{table}'}]":            false,
		twoSources + "tables: [{name: a.*, from: east}, {name: a.*, from: west}]": true,
	} {
		require.Equal(t, merged, parsed(t, text).Tables[0].Merged, text)
	}
}

func TestFromSkipAndTemplates(t *testing.T) {
	cfg := parsed(t, twoSources+`tables:
- {name: shop_*.orders_*, into: dw.orders_his, skip: [shop_99.*, west/shop_1.orders_2]}
- {name: crm.*, from: [east], into: "ods.{source}_{database}_{table}_his"}`)
	for table, want := range map[string]string{
		"east shop_1 orders_2": "dw.orders_his", "west shop_1 orders_2": "", "west shop_1 orders_3": "dw.orders_his",
		"east shop_99 orders_1": "", "east crm staff": "ods.east_crm_staff_his", "west crm staff": "",
	} {
		parts, got := strings.Fields(table), ""
		for _, entry := range cfg.For(parts[0]).Select(parts[1], parts[2]) {
			got += entry.Into
		}
		require.Equal(t, want, got, table)
	}
}

func TestWhatOneEntryOfAHistoryExcludesAllDo(t *testing.T) {
	west := parsed(t, twoSources+`tables:
- {name: a.b, from: east, into: x.y, exclude: ssn}
- {name: a.c, from: west, into: x.y}`).For("west")
	require.True(t, west.Excludes())
	require.True(t, west.Select("a", "c")[0].Excludes("ssn"))
}

func TestFaultsOfSourcesAndMerges(t *testing.T) {
	many := "sources:\n"
	for n := range MaxSources + 1 {
		many += fmt.Sprintf("  s%d: {url: mysql://u@h%[1]d}\n", n)
	}
	for text, want := range map[string]string{
		base + "sources: {a: {url: mysql://u@h}}":                                       "cannot be used together with source",
		base + "tables: [{name: a.b, from: east}]":                                      "the only one has no name",
		base + "tables: [{name: a.b, into: '{source}.b'}]":                              "the only source has no name",
		twoSources + "tables: [{name: a.b, from: [East]}]":                              `"East" is not one of the sources east, west`,
		twoSources + "tables: [{name: a.*, skip: [north/a.b]}]":                         "north",
		base + "tables: [{name: a.b, into: x.y}, {name: a.c, into: x.y, mode: append}]": "differs from that of the entry a.b",
		strings.Replace(twoSources, "west", "we.st", 1):                                 "letters, digits, dashes and underscores",
		many: "takes up to 128",
	} {
		_, err := Parse("cdcd.yaml", []byte(text))
		require.ErrorContains(t, err, want, text)
	}
}
