package trace

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A column is a meaning that a CSV column or a JSON key can have.
type column int

const (
	turnColumn column = iota
	tokenColumn
	layerColumn
	slotColumn
	expertColumn
	weightColumn
	columnCount

	absent = -1
)

// A certainty is how surely a name has a meaning.
type certainty int

const (
	unrelated certainty = iota
	unclear
	likely // unless another name is certain
	certain
)

// columnNames has, for each meaning, the names without their decoration, and the words that make a name unclear.
var columnNames = [columnCount]struct {
	certain, likely string
	unclear         *regexp.Regexp
}{
	turnColumn: {certain: "turn"},
	// Beside a step, a column named token holds the text or the vocabulary id.
	tokenColumn: {certain: "step tok", likely: "token"},
	layerColumn: {
		certain: "layer", likely: "layernum layernumber layerno layernr moelayer",
		unclear: regexp.MustCompile(`layer|block|blk|lyr|\b(depth|module)\b|^i?l$`),
	},
	slotColumn:   {certain: "slot"},
	expertColumn: {certain: "expert"},
	weightColumn: {
		certain: "weight", likely: "topkweight routingweight routerweight gateweight gatingweight expertweight",
		unclear: regexp.MustCompile(`weight|score|probabilit|affinit|\b(prob|gate|gating|logit|coef|coeff|wt)s?\b|^[wp]$`),
	},
}

var (
	// decoration is what "Expert ID" or "# layer_idx" has beside the plain name.
	decoration = regexp.MustCompile(`[^a-z0-9]|(id|idx|index)?s?[^a-z0-9]*$`)
	wordBreak  = regexp.MustCompile(`([a-z])([A-Z])|_`)
)

// A glossary caches the meanings of names, as every line of JSON repeats its keys.
type glossary map[string][columnCount]certainty

func (g glossary) certainty(name string, c column) certainty {
	meanings, known := g[name]
	if known {
		return meanings[c]
	}
	plain, words := decoration.ReplaceAllString(strings.ToLower(name), ""), strings.ToLower(wordBreak.ReplaceAllString(name, "$1 $2"))
	for c, names := range columnNames {
		switch {
		case slices.Contains(strings.Fields(names.certain), plain):
			meanings[c] = certain
		case slices.Contains(strings.Fields(names.likely), plain):
			meanings[c] = likely
		case names.unclear != nil && names.unclear.MatchString(words):
			meanings[c] = unclear
		}
	}
	g[name] = meanings
	return meanings[c]
}

// An unclearName is a column or key that might have a meaning which no other has.
type unclearName struct {
	name    string
	meaning column
}

func (u *unclearName) Error() string {
	plain := columnNames[u.meaning].certain
	return fmt.Sprintf("%.40q might be the %s; rename it to %q if it is, and remove it if not", u.name, plain, plain)
}

// find returns the position of the name that most surely has a meaning. It does so even with an error.
func (g glossary) find(names []string, c column) (position int, err error) {
	position, best := absent, unrelated
	for i, name := range names {
		switch sure := g.certainty(name, c); {
		case sure > best && sure == unclear:
			position, best, err = i, sure, &unclearName{name, c}
		case sure > best:
			position, best, err = i, sure, nil
		// A token's text and its id often lie side by side, after its number.
		case sure == best && (sure == certain || sure == likely && c != tokenColumn):
			err = fmt.Errorf("%q means the same as %q; remove or rename one", name, names[position])
		}
	}
	return position, err
}

var plainNumber = strings.NewReplacer(",", ".", "\u2212", "-")

// parseInteger also takes whole numbers that passed through a float, such as 3.0.
func parseInteger(name, text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	x, err := strconv.ParseFloat(plainNumber.Replace(text), 64)
	if err != nil || x != math.Trunc(x) || math.Abs(x) >= 1<<53 {
		return 0, fmt.Errorf("%s is %.40q; write a whole number, or remove the line", name, text)
	}
	return int64(x), nil
}

func parseWeight(text string) (float32, error) {
	x, err := strconv.ParseFloat(plainNumber.Replace(text), 32)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, fmt.Errorf("weight is %.40q; write a finite number, or remove all weights to make them equal", text)
	}
	return float32(x), nil
}
