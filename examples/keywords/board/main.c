/* The board's side: check the model, then classify a clip.
 * Build with: cc -I. examples/keywords/board/main.c keywords.c */
#include <stdio.h>

#include "keywords.h"

static uint8_t arena[KEYWORDS_ARENA_BYTES];

/* A clip holds round(feature / KEYWORDS_INPUT_SCALE) + KEYWORDS_INPUT_ZERO_POINT. */
static int classify(const int8_t *clip) {
  int8_t scores[KEYWORDS_OUTPUT_SIZE];
  int best = 0;
  keywords_run(clip, scores, arena);
  for (int i = 1; i < KEYWORDS_OUTPUT_SIZE; i++) {
    if (scores[i] > scores[best]) best = i;
  }
  return best;
}

int main(void) {
  if (keywords_self_test(arena) != 0) {
    puts("the model computes other integers here");
    return 1;
  }
  printf("self-test passed; heard word %d\n", classify(keywords_test_input[0]));
  return 0;
}
