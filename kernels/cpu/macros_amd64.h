#define SLICE_HEADER 24

// SPLAT fills every 32-bit lane of y with a constant; x is y's lower half.
// It clobbers AX.
#define SPLAT(value, x, y) \
	MOVL         $(value), AX; \
	VMOVD        AX, x;        \
	VPBROADCASTD x, y

// ROUND_SETUP loads Y13 to Y15 for ROUND_BF16.
#define ROUND_SETUP \
	SPLAT(1, X13, Y13);      \
	SPLAT(0x7FFF, X14, Y14); \
	SPLAT(const_float32NaN, X15, Y15)

// ROUND_BF16 leaves the BF16 of each float32 in the upper half of its lane, and
// junk in the lower half. It clobbers Y10 and Y11.
#define ROUND_BF16(y) \
	VCMPPS    $3, y, y, Y11; \
	VPSRLD    $16, y, Y10;   \
	VPAND     Y13, Y10, Y10; \
	VPADDD    Y14, y, y;     \
	VPADDD    Y10, y, y;     \
	VBLENDVPS Y11, Y15, y, y
