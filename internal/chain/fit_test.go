package chain

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"cdcd/internal/change"
)

func newMerged(t *testing.T, schema *change.Schema) History {
	h, err := NewMerged(1, schema, ParseDay("2026-01-15"))
	require.NoError(t, err)
	return h
}

// fleet is a merged history with its shards.
type fleet struct {
	t        *testing.T
	history  History
	schemas  []*change.Schema
	bindings []*Binding
}

func shardSchema() *change.Schema {
	schema := usersSchema()
	schema.Options.Names.Shard = "shard"
	return schema
}

func newFleet(t *testing.T, shards int) *fleet {
	f := &fleet{t: t, history: newMerged(t, shardSchema())}
	for range shards {
		require.NoError(t, f.join(shardSchema()))
	}
	return f
}

func (f *fleet) join(schema *change.Schema) error {
	fitting, err := Fit(f.history, nil, schema, "2026-02-01", nil)
	if err == nil {
		f.history, f.schemas = fitting.History, append(f.schemas, schema)
		f.bindings = append(f.bindings, &fitting.Binding)
	}
	return err
}

func (f *fleet) alter(shard int, edits ...edit) (*Fitting, error) {
	var others []int
	for n, binding := range f.bindings {
		if n != shard {
			others = append(others, binding.Variant)
		}
	}
	schema := edited(f.schemas[shard], edits...)
	fitting, err := Fit(f.history, f.bindings[shard], schema, "2026-02-01", others)
	if err == nil {
		f.history, f.schemas[shard], f.bindings[shard] = fitting.History, schema, &fitting.Binding
	}
	return fitting, err
}

// columns has the types that the shards need, which the table gets when it is widened.
func (f *fleet) columns() string {
	h := f.history.Clone()
	for _, wide := range h.Narrow() {
		h.Columns[findColumn(h.Columns, wide.Number)] = wide
	}
	return describeColumns(h)
}

func TestAMigrationChangesTheHistoryOnce(t *testing.T) {
	const before = "shard text, id integer, name text, balance integer"
	for name, c := range map[string]struct {
		edit                 edit
		afterFirst, afterAll string
	}{
		"added with the first":  {add("note", change.Text), before + ", note text", ""},
		"retired with the last": {drop("balance"), before, "shard text, id integer, name text, [balance integer]"},
		"renamed once":          {rename("name", "title"), "shard text, id integer, title text, balance integer", ""},
		"as wide as the widest": {retype("balance", change.Bigint), "shard text, id integer, name text, balance bigint", ""},
		"a wider key":           {retype("id", change.Bigint), "shard text, id bigint, name text, balance integer", ""},
		"a narrower column":     {retype("balance", change.Smallint), before, ""},
		"a table swapped in":    {replaceTable, before, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 3)
			for shard := range 3 {
				_, err := f.alter(shard, c.edit)
				require.NoError(t, err)
				want := c.afterFirst
				if shard == 2 && c.afterAll != "" {
					want = c.afterAll
				}
				require.Equal(t, want, f.columns(), "after shard %d", shard)
			}
		})
	}
}

func TestANewShardFitsInTheMiddleOfAMigration(t *testing.T) {
	f := newFleet(t, 2)
	_, err := f.alter(0, rename("name", "title"))
	require.NoError(t, err)
	require.NoError(t, f.join(shardSchema()))
	require.NoError(t, f.join(edited(shardSchema(), rename("name", "title"))))
	require.NoError(t, f.join(edited(shardSchema(), drop("balance"))))
	require.Equal(t, "shard text, id integer, title text, balance integer", f.columns())
}

func TestAMisfitSaysHowItDiffers(t *testing.T) {
	otherKey := func(s *change.Schema) { s.Key = []int{0, 1} }
	f := newFleet(t, 2)
	require.EqualError(t, f.join(edited(shardSchema(), otherKey)),
		"its key is (id integer, name text), and that of the history is (id integer)")
	require.EqualError(t, f.join(edited(shardSchema(), retype("balance", change.Bytea))),
		"its column balance would be stored as bytea, and the history has it as integer")
	_, err := f.alter(1, otherKey)
	require.ErrorAs(t, err, new(Misfit))
}

// Shards take the steps of a migration at their own pace, and the outcome is always that of one table.
func TestTheOrderOfAMigrationDoesNotMatter(t *testing.T) {
	migration := []edit{
		add("note", change.Text), rename("name", "title"), retype("balance", change.Bigint), rename("note", "remark"),
		add("name", change.Integer), drop("balance"), rename("title", "heading"), replaceTable, drop("remark"),
	}
	alone := newFleet(t, 1)
	for _, step := range migration {
		_, err := alone.alter(0, step)
		require.NoError(t, err)
	}
	for seed := range uint64(300) {
		random, f := rand.New(rand.NewPCG(seed, 0)), newFleet(t, 4)
		turns := slices.Repeat([]int{0, 1, 2, 3}, len(migration))
		random.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
		if seed%3 == 0 { // one source lags behind the whole of it
			slices.SortStableFunc(turns, func(a, b int) int { return a/3 - b/3 })
		}
		done := make([]int, 4)
		for _, shard := range turns {
			fitting, err := f.alter(shard, migration[done[shard]])
			require.NoError(t, err, "seed %d", seed)
			require.Empty(t, fitting.Regained, "seed %d", seed)
			done[shard]++
		}
		require.Equal(t, alone.columns(), f.columns(), "seed %d", seed)
	}
}

func TestUsualIsWhatMostShardsAre(t *testing.T) {
	odd := edited(shardSchema(), func(s *change.Schema) { s.Key = []int{1} })
	wide := edited(shardSchema(), add("note", change.Text))
	require.Equal(t, []bool{false, false, true, true}, Usual([]*change.Schema{odd, wide, shardSchema(), shardSchema()}))
}
