package catalog

import (
	"cmp"
	"maps"
	"math"

	"github.com/belljar/belljar/internal/money"
)

// Price is in dollars per million tokens. A nil rate was not given.
type Price struct {
	// Input and Output are the rates for uncached input and for output.
	Input  money.USD `json:"input" key:"required"`
	Output money.USD `json:"output" key:"required"`
	// CacheRead is the rate for cached input. An unknown model needs this or `uncached`.
	CacheRead *money.USD `json:"cache_read,omitempty"`
	// CacheWrite and CacheWrite1H are the rates for writing to the short-lived and one-hour caches. For an unknown model they equal
	// `input`, times 1.25 and 2 at Anthropic.
	CacheWrite   *money.USD `json:"cache_write,omitempty"`
	CacheWrite1H *money.USD `json:"cache_write_1h,omitempty"`
	// Uncached is the same as `model.uncached`.
	Uncached bool `json:"uncached,omitempty"`
	// LongContext is the price of the whole of a long request.
	LongContext *LongContext `json:"long_context,omitempty" key:"aside"`
	// Multipliers scale the rates by service tier or region, as in `{priority: 2}`.
	Multipliers map[string]float64 `json:"multipliers,omitempty"`
}

// LongContext is the price of the whole of a request that has more than Above tokens of input. Cache rates rise as Input does.
type LongContext struct {
	// Above is the input length, in tokens, beyond which it applies.
	Above int64 `json:"above" key:"required" min:"1"`
	// Input and Output are its rates.
	Input  money.USD `json:"input" key:"required"`
	Output money.USD `json:"output" key:"required"`
}

// Over completes a price from a known one. A rate that it leaves out keeps its known proportion to the input or output rate.
func (p Price) Over(known Price) Price {
	scaled := func(rate *money.USD) *money.USD {
		if rate == nil {
			return nil
		}
		return new(Scale(*rate, p.Input, known.Input))
	}
	p.CacheRead = cmp.Or(p.CacheRead, scaled(known.CacheRead))
	p.CacheWrite = cmp.Or(p.CacheWrite, scaled(known.CacheWrite))
	p.CacheWrite1H = cmp.Or(p.CacheWrite1H, scaled(known.CacheWrite1H))
	if long := known.LongContext; long != nil && p.LongContext == nil {
		p.LongContext = &LongContext{Above: long.Above, Input: *scaled(&long.Input), Output: Scale(long.Output, p.Output, known.Output)}
	}
	own := p.Multipliers
	p.Multipliers = map[string]float64{}
	maps.Copy(p.Multipliers, known.Multipliers)
	maps.Copy(p.Multipliers, own)
	return p
}

// Scale changes a rate in the proportion of to over from. Where from is zero there is no proportion, and it gives to.
func Scale(rate, to, from money.USD) money.USD {
	if from == 0 {
		return to
	}
	return Times(rate, float64(to)/float64(from))
}

// Times multiplies a rate, to the nearest nanodollar, and stops at a rate that no budget can cover.
func Times(rate money.USD, factor float64) money.USD {
	return money.USD(min(math.Round(float64(rate)*factor), 1<<62))
}
