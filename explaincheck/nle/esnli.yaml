# The rules for e-SNLI, with the templates of appendices B and C of Camburu, "Explaining Deep
# Neural Networks". For another task, change a copy and name it with --rules.

# Removing one of these from an explanation contradicts it.
negations: ["not", "n't"]

# How an explanation of each label relates its two key parts, X and Y. Labels exclude each other.
# {a|b} is a or b, {a|} is optional, and [...] is any words.
templates:
  entailment:
    - "X {is|are} a type of Y"
    - "X implies Y"
    - "X {is|are} the same as Y"
    - "X is a rephrasing of Y"
    - "X is {a another|another} form of Y"
    - "X is synonymous with Y"
    - "X and Y are {synonyms|synonymous}"
    - "X and Y {is|are} the same thing"
    - "{if|} X , then Y"
    - "X so Y"
    - "X must be Y"
    - "X {has|have} to be Y"
    - "X {is|are} Y"
  neutral:
    - "not all X are Y"
    - "not every X is Y"
    - "just because X does {not|n't} {mean|imply} Y"
    - "X {is|are} not necessarily Y"
    - "X does {not|n't} have to be Y"
    - "X does {not|n't} {imply|mean} Y"
  contradiction:
    - "{[...]|} {cannot|can not|ca n't} {be|} X and Y {at the same time|simultaneously}"
    - "{[...]|} {cannot|can not|ca n't} {be|} X and at the same time Y"
    - "X {is|are} not {the|} same as Y"
    - "{[...]|} {is|are} either X or Y"
    - "X {is|are} not Y"
    - "X {is|are} the opposite of Y"
    - "{[...]|} {cannot|can not|ca n't} {be|} X if {is|are|} Y"
    - "X {is|are} different than Y"
    - "X and Y are different {[...]|}"

# An explanation with one of these speaks of its own input: "the hypothesis is supported" and its
# negation can both be true. Nothing is held to contradict it.
relative: [
  hypothesis, sentence, sentences, statement, statements, claim, this, these, mention, mentions,
  mentioned,
]

# The full attack also negates an explanation after the first of these verbs, and replaces its last
# word by an antonym. It does so only where that must contradict: without a hedge or a negation, and
# in no template but those of the label that affirms.
verbs: [is, are, was, were]
affirming: entailment
hedges: [
  some, someone, somebody, something, many, most, few, often, sometimes, usually, may, might, can,
  could, cannot, "if", or, either, because, since, "no", never, nobody, nothing, who, which, that,
  when, while, but,
]
antonyms:
  - [inside, outside]
  - [indoors, outdoors]
  - [inside, outdoors]
  - [indoors, outside]
  - [awake, asleep]
  - [standing, sitting]
  - [happy, sad]
  - [young, old]
  - [big, small]
  - [large, small]
  - [tall, short]
  - [hot, cold]
  - [wet, dry]
  - [full, empty]
  - [open, closed]
  - [male, female]
  - [alive, dead]
  - [clean, dirty]
  - [good, bad]
  - ["true", "false"]

# The insertion test puts one of these words after an article.
articles: [a, an, the]
insertions: [
  tall, short, young, old, happy, sad, angry, tired, small, large, red, blue, green, black, wet,
  famous, quiet, busy, friendly, strange, new, heavy, hungry, nervous,
]

# An explanation fewer than so many characters from one of these says nothing of its own.
# P is the premise, and H the hypothesis.
distance: 10
uninformative:
  any:
    - "P"
    - "H"
    - "H P"
    - "P H"
    - "Sentence 1 states P. Sentence 2 is stating H"
    - "Sentence 2 states H. Sentence 1 is stating P"
    - "There is P"
    - "There is H"
  entailment:
    - "P implies H"
    - "If P then H"
    - "P would imply H"
    - "H is a rephrasing of P"
    - "P is a rephrasing of H"
    - "In both sentences H"
    - "P would be H"
    - "P can also be said as H"
    - "H can also be said as P"
    - "H is a less specific rephrasing of P"
    - "This clarifies that H"
    - "If P it means H"
    - "H in both sentences"
    - "H in both"
    - "H is same as P"
    - "P is same as H"
    - "P is a synonym of H"
    - "H is a synonym of P"
  neutral:
    - "Just because P doesn't mean H"
    - "Cannot infer the H"
    - "One cannot assume H"
    - "One cannot infer that H"
    - "Cannot assume H"
    - "P does not mean H"
    - "We don't know that H"
    - "The fact that P doesn't mean H"
    - "The fact that P does not imply H"
    - "The fact that P does not always mean H"
    - "The fact that P doesn't always imply H"
  contradiction:
    - "In sentence 1 P while in sentence 2 H"
    - "It can either be P or H"
    - "It cannot be H if P"
    - "Either P or H"
    - "Either H or P"
    - "P and other H"
    - "H and other P"
    - "H after P"
    - "P is not the same as H"
    - "H is not the same as P"
    - "P is contradictory to H"
    - "H is contradictory to P"
    - "P contradicts H"
    - "H contradicts P"
    - "P cannot also be H"
    - "H cannot also be P"
    - "Either P or H not both at the same time"
    - "P or H not both at the same time"

least_tokens: 3
# Where an explanation of each label must have a highlight, and where it may have none.
highlights:
  entailment: {needed: [premise]}
  neutral: {needed: [hypothesis], barred: [premise]}
  contradiction: {needed: [premise, hypothesis]}
