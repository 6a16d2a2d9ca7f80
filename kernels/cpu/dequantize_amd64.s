#include "go_asm.h"
#include "textflag.h"
#include "macros_amd64.h"

// Shifted into place, an E4M3 code is the FP16 of its value over 256, subnormals
// included. The 256 goes into the scale, which is exact unless it overflows.

#define SCALE_LIMIT 0x7B800000 // 2^120
#define PREFETCH_AHEAD 1024

#define SCALE Y12
#define SIGNS Y14
#define FP16_BITS Y15

// DEQUANTIZE converts 16 channels. The mask drops a second copy of the sign.
#define DEQUANTIZE(channel) \
	VPMOVSXBW    channel(SI), Y0;     \
	VPSLLW       $7, Y0, Y0;          \
	VPAND        FP16_BITS, Y0, Y0;   \
	VEXTRACTI128 $1, Y0, X1;          \
	VCVTPH2PS    X0, Y0;              \
	VCVTPH2PS    X1, Y1;              \
	VMULPS       SCALE, Y0, Y0;       \
	VMULPS       SCALE, Y1, Y1;       \
	VMOVUPS      Y0, (4*channel)(DI); \
	VMOVUPS      Y1, (4*channel+32)(DI)

// func dequantizeAVX2(dst *float32, src *byte, scales *float32, groups int) (done int)
TEXT ·dequantizeAVX2(SB), NOSPLIT, $0-40
	MOVQ     dst+0(FP), DI
	MOVQ     src+8(FP), SI
	MOVQ     scales+16(FP), R9
	MOVQ     groups+24(FP), CX
	XORL     BX, BX
	VPCMPEQB Y11, Y11, Y11
	SPLAT(0x43800000, X13, Y13) // 256.0
	SPLAT(0x80808080, X14, SIGNS)
	SPLAT(0xBF80BF80, X15, FP16_BITS)

group:
	MOVL (R9)(BX*4), AX
	ANDL $const_float32Magnitude, AX
	CMPL AX, $SCALE_LIMIT
	JAE  done

	// With its sign set, a NaN is a byte of all ones.
	VPOR      (SI), SIGNS, Y0
	VPOR      32(SI), SIGNS, Y1
	VPOR      64(SI), SIGNS, Y2
	VPOR      96(SI), SIGNS, Y3
	VPMAXUB   Y1, Y0, Y0
	VPMAXUB   Y3, Y2, Y2
	VPMAXUB   Y2, Y0, Y0
	VPCMPEQB  Y11, Y0, Y0
	VPMOVMSKB Y0, AX
	TESTL     AX, AX
	JNZ       done

	PREFETCHT0   PREFETCH_AHEAD(SI)
	PREFETCHT0   (PREFETCH_AHEAD+64)(SI)
	VBROADCASTSS (R9)(BX*4), SCALE
	VMULPS       Y13, SCALE, SCALE
	DEQUANTIZE(0)
	DEQUANTIZE(16)
	DEQUANTIZE(32)
	DEQUANTIZE(48)
	DEQUANTIZE(64)
	DEQUANTIZE(80)
	DEQUANTIZE(96)
	DEQUANTIZE(112)
	ADDQ         $const_ScaleGroup, SI
	ADDQ         $(4*const_ScaleGroup), DI
	INCQ         BX
	CMPQ         BX, CX
	JNE          group

done:
	MOVQ BX, done+32(FP)
	VZEROUPPER
	RET
