#include "go_asm.h"
#include "textflag.h"
#include "macros_amd64.h"

// An E4M3 magnitude is count * 2^k subnormal steps, and its code is 8k + count,
// where count is 8 to 16, or 0 to 16 when k is 0. So for each channel:
//
//  1. k is the number of whole octaves by which |x| lies above scale * 2^-6,
//     the input that becomes the least normal. Subtracting their BF16 bits gives
//     it, and the subtraction saturates to 0 for subnormals.
//  2. |x| is divided by 2^k in its exponent field, which is exact.
//  3. That is multiplied by 2^9 * 448/peak. Powers of two aside, this is the
//     specified float32 product; rounding it to an integer gives count.
//
// Only step 3 needs 32-bit lanes. The scale is cut to BF16 in step 1, so k can
// be one off within 1% of a power of two, where count 16 at k and count 8 at
// k+1 are the same code. Nothing exceeds the peak, so nothing has to saturate.

#define PREFETCH_AHEAD 2048

#define MULTIPLIER Y8
#define LEAST_NORMAL Y9
#define ZERO Y12
#define SIGNS Y13
#define EXPONENTS Y14
#define MAGNITUDES Y15

DATA minPeak<>+0(SB)/4, $0x38D1B717 // float32(1e-4)
GLOBL minPeak<>(SB), RODATA|NOPTR, $4

DATA maxValue<>+0(SB)/4, $448.0
GLOBL maxValue<>(SB), RODATA|NOPTR, $4

DATA maxSteps<>+0(SB)/4, $229376.0 // 448 * 2^9
GLOBL maxSteps<>(SB), RODATA|NOPTR, $4

// WIDEST leaves in y the lane-wise largest magnitudes of 32 channels at R8.
#define WIDEST(offset, y) \
	PREFETCHT0 (PREFETCH_AHEAD+offset)(R8);     \
	VPAND      offset(R8), MAGNITUDES, y;       \
	VPAND      (offset+32)(R8), MAGNITUDES, Y4; \
	VPMAXUW    Y4, y, y

// MEASURE reads the group at R8. It leaves the bits of the largest magnitude in
// DX, the scale in X10 and the multiplier in X11. The only horizontal
// instruction finds a minimum, hence the two complements.
#define MEASURE \
	WIDEST(0, Y0);                      \
	WIDEST(64, Y1);                     \
	WIDEST(128, Y2);                    \
	WIDEST(192, Y3);                    \
	VPMAXUW      Y1, Y0, Y0;            \
	VPMAXUW      Y3, Y2, Y2;            \
	VPMAXUW      Y2, Y0, Y0;            \
	VEXTRACTI128 $1, Y0, X1;            \
	VPMAXUW      X1, X0, X0;            \
	VPXOR        X15, X0, X0;           \
	VPHMINPOSUW  X0, X0;                \
	VPXOR        X15, X0, X0;           \
	VPSLLD       $16, X0, X0;           \
	VMOVD        X0, DX;                \
	VMAXSS       minPeak<>(SB), X0, X0; \
	VMOVSS       maxSteps<>(SB), X1;    \
	VDIVSS       X0, X1, X11;           \
	VDIVSS       maxValue<>(SB), X0, X10

// CODES leaves in y the unsigned codes of the 16 channels in x, in 16-bit lanes.
#define CODES(x, y) \
	VPAND      MAGNITUDES, x, y;    \
	VPSUBUSW   LEAST_NORMAL, y, Y4; \
	VPAND      EXPONENTS, Y4, Y4;   \
	VPSUBW     Y4, y, y;            \
	VPUNPCKHWD y, ZERO, Y5;         \
	VPUNPCKLWD y, ZERO, y;          \
	VMULPS     MULTIPLIER, Y5, Y5;  \
	VMULPS     MULTIPLIER, y, y;    \
	VCVTPS2DQ  Y5, Y5;              \
	VCVTPS2DQ  y, y;                \
	VPACKUSDW  Y5, y, y;            \
	VPSRLW     $4, Y4, Y4;          \
	VPADDW     Y4, y, y

// QUANTIZE converts 32 channels. Signed packing keeps each input's sign bit.
#define QUANTIZE(channel) \
	VMOVDQU   (2*channel)(SI), Y0;    \
	VMOVDQU   (2*channel+32)(SI), Y1; \
	CODES(Y0, Y2);                    \
	CODES(Y1, Y3);                    \
	VPACKUSWB Y3, Y2, Y2;             \
	VPACKSSWB Y1, Y0, Y0;             \
	VPAND     SIGNS, Y0, Y0;          \
	VPOR      Y2, Y0, Y0;             \
	VPERMQ    $0xD8, Y0, Y0;          \
	VMOVDQU   Y0, channel(DI)

// func quantizeAVX2(dst *byte, scales *float32, src *uint16, groups int) (done int)
TEXT ·quantizeAVX2(SB), NOSPLIT, $0-40
	MOVQ  dst+0(FP), DI
	MOVQ  scales+8(FP), R9
	MOVQ  src+16(FP), SI
	MOVQ  groups+24(FP), CX
	XORL  BX, BX
	VPXOR ZERO, ZERO, ZERO
	SPLAT(0x80808080, X13, SIGNS)
	SPLAT(0x7F807F80, X14, EXPONENTS)
	SPLAT(0x7FFF7FFF, X15, MAGNITUDES)
	SPLAT(6<<7, X7, Y7) // six octaves
	MOVQ  SI, R8
	MEASURE

group:
	CMPL         DX, $const_float32Infinity
	JAE          done
	VMOVSS       X10, (R9)(BX*4)
	VPSRLD       $16, X10, X10
	VPSUBW       X7, X10, X10
	VPBROADCASTW X10, LEAST_NORMAL
	VBROADCASTSS X11, MULTIPLIER

	// Measuring a group ahead hides the latency of the reduction and divisions.
	INCQ BX
	CMPQ BX, CX
	JEQ  convert
	ADDQ $(2*const_ScaleGroup), R8
	MEASURE

convert:
	QUANTIZE(0)
	QUANTIZE(32)
	QUANTIZE(64)
	QUANTIZE(96)
	ADDQ $(2*const_ScaleGroup), SI
	ADDQ $const_ScaleGroup, DI
	CMPQ BX, CX
	JNE  group

done:
	MOVQ BX, done+32(FP)
	VZEROUPPER
	RET
