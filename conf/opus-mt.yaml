# OPUS-MT, by the University of Helsinki: one small model for each pair of languages.
# A model is downloaded (about 300 MB) when it is first asked for, and leaves memory when idle.
# Each model's page on the Hugging Face hub gives its licence and its scores.
models:
  en-de: &pair
    hub: Helsinki-NLP/opus-mt-en-de
    languages: {en: [de]}
    compute_type: int8
    load: on_demand
    idle_timeout: 900
  de-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-de-en
    languages: {de: [en]}
  en-fr:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-fr
    languages: {en: [fr]}
  fr-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-fr-en
    languages: {fr: [en]}
  en-es:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-es
    languages: {en: [es]}
  es-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-es-en
    languages: {es: [en]}
  en-it:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-it
    languages: {en: [it]}
  it-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-it-en
    languages: {it: [en]}
  en-nl:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-nl
    languages: {en: [nl]}
  nl-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-nl-en
    languages: {nl: [en]}
  en-sv:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-sv
    languages: {en: [sv]}
  sv-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-sv-en
    languages: {sv: [en]}
  en-ru:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-ru
    languages: {en: [ru]}
  ru-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-ru-en
    languages: {ru: [en]}
  en-uk:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-uk
    languages: {en: [uk]}
  uk-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-uk-en
    languages: {uk: [en]}
  en-zh:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-zh
    languages: {en: [zh, zh-Hant]}
  zh-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-zh-en
    languages: {zh: [en]}
  en-ar:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-en-ar
    languages: {en: [ar]}
  ar-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-ar-en
    languages: {ar: [en]}
  ja-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-ja-en
    languages: {ja: [en]}
  pl-en:
    <<: *pair
    hub: Helsinki-NLP/opus-mt-pl-en
    languages: {pl: [en]}
