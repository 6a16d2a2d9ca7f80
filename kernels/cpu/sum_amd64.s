#include "go_asm.h"
#include "textflag.h"
#include "macros_amd64.h"

// The sums take 64 channels down all the rows, with the totals in Y0 to Y7.
// Even and odd channels have separate totals: widening them is then one shift
// or one mask, with no shuffle.
//
//	DI  dst                  BX  byte offset in a row
//	R8  the rows' headers    CX  bytes in a row
//	R9  their end            DX  the current header
//	Y12 0xFFFF0000           SI  the current row

#define PREFETCH_AHEAD 2048

#define CLEAR_TOTALS \
	VXORPS Y0, Y0, Y0; \
	VXORPS Y1, Y1, Y1; \
	VXORPS Y2, Y2, Y2; \
	VXORPS Y3, Y3, Y3; \
	VXORPS Y4, Y4, Y4; \
	VXORPS Y5, Y5, Y5; \
	VXORPS Y6, Y6, Y6; \
	VXORPS Y7, Y7, Y7

// The hardware's prefetcher restarts at every page and follows few streams.
#define NEXT_ROW \
	MOVQ       (DX), SI;           \
	ADDQ       $SLICE_HEADER, DX;  \
	ADDQ       BX, SI;             \
	PREFETCHT1 PREFETCH_AHEAD(SI); \
	PREFETCHT1 (PREFETCH_AHEAD+64)(SI)

// WIDEN loads 16 channels: the even ones into Y8 and the odd ones into Y9.
#define WIDEN(offset) \
	VMOVDQU offset(SI), Y9; \
	VPSLLD  $16, Y9, Y8;    \
	VPAND   Y12, Y9, Y9

#define ADD(offset, even, odd) \
	WIDEN(offset);         \
	VADDPS Y8, even, even; \
	VADDPS Y9, odd, odd

// ADD_WEIGHTED takes the weight from Y10.
#define ADD_WEIGHTED(offset, even, odd) \
	WIDEN(offset);         \
	VMULPS Y10, Y8, Y8;    \
	VMULPS Y10, Y9, Y9;    \
	VADDPS Y8, even, even; \
	VADDPS Y9, odd, odd

#define STORE(move, offset, even, odd) \
	ROUND_BF16(even);                \
	ROUND_BF16(odd);                 \
	VPSRLD   $16, even, even;        \
	VPBLENDW $0xAA, odd, even, even; \
	move     even, offset(DI)(BX*1)

#define STORE_TOTALS(move) \
	STORE(move, 0, Y0, Y1);  \
	STORE(move, 32, Y2, Y3); \
	STORE(move, 64, Y4, Y5); \
	STORE(move, 96, Y6, Y7)

// SUM_SETUP turns the counts in R9 and CX into the bounds listed above.
#define SUM_SETUP \
	IMULQ $SLICE_HEADER, R9;     \
	ADDQ  R8, R9;                \
	ADDQ  CX, CX;                \
	XORL  BX, BX;                \
	SPLAT(0xFFFF0000, X12, Y12); \
	ROUND_SETUP

// func sumAVX2(dst *uint16, rows [][]uint16, n int)
TEXT ·sumAVX2(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DI
	MOVQ rows_base+8(FP), R8
	MOVQ rows_len+16(FP), R9
	MOVQ n+32(FP), CX
	SUM_SETUP

step:
	CLEAR_TOTALS
	MOVQ R8, DX

row:
	NEXT_ROW
	ADD(0, Y0, Y1)
	ADD(32, Y2, Y3)
	ADD(64, Y4, Y5)
	ADD(96, Y6, Y7)
	CMPQ DX, R9
	JNE  row

	STORE_TOTALS(VMOVDQU)
	ADDQ $(2*const_sumStep), BX
	CMPQ BX, CX
	JNE  step

	VZEROUPPER
	RET

// WEIGHTED_SUM is the loop of both weighted sums. R11 has the weights, and R10 the next one.
#define WEIGHTED_SUM(move) \
	SUM_SETUP;                   \
step:                            \
	CLEAR_TOTALS;                \
	MOVQ R8, DX;                 \
	MOVQ R11, R10;               \
row:                             \
	NEXT_ROW;                    \
	VBROADCASTSS (R10), Y10;     \
	ADDQ $4, R10;                \
	ADD_WEIGHTED(0, Y0, Y1);     \
	ADD_WEIGHTED(32, Y2, Y3);    \
	ADD_WEIGHTED(64, Y4, Y5);    \
	ADD_WEIGHTED(96, Y6, Y7);    \
	CMPQ DX, R9;                 \
	JNE  row;                    \
	STORE_TOTALS(move);          \
	ADDQ $(2*const_sumStep), BX; \
	CMPQ BX, CX;                 \
	JNE  step

// func weightedSumAVX2(dst *uint16, rows [][]uint16, weights *float32, n int)
TEXT ·weightedSumAVX2(SB), NOSPLIT, $0-48
	MOVQ dst+0(FP), DI
	MOVQ rows_base+8(FP), R8
	MOVQ rows_len+16(FP), R9
	MOVQ weights+32(FP), R11
	MOVQ n+40(FP), CX
	WEIGHTED_SUM(VMOVDQU)
	VZEROUPPER
	RET

// func streamSumAVX2(dst *uint16, rows [][]uint16, weights *float32, n int)
TEXT ·streamSumAVX2(SB), NOSPLIT, $0-48
	MOVQ dst+0(FP), DI
	MOVQ rows_base+8(FP), R8
	MOVQ rows_len+16(FP), R9
	MOVQ weights+32(FP), R11
	MOVQ n+40(FP), CX
	WEIGHTED_SUM(VMOVNTDQ)
	SFENCE
	VZEROUPPER
	RET
