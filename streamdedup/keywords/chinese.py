"""Chinese word segmentation and part-of-speech tagging, with rjieba."""

import functools
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from streamdedup.kernels.types import I32
from streamdedup.keywords.part_of_speech import (
    ADJECTIVE,
    AFFIX,
    FILLER,
    GENERIC_NOUN,
    NOUN,
    PROPER_NOUN,
    VERBAL_NOUN,
)

# A chunk ends at a word boundary. Only one chunk's words are in memory as strings at a time.
_CHUNK = re.compile(r".{1,4096}\w{0,65536}", re.DOTALL)
_DICTIONARY_ENTRY = re.compile(r"(.+?)(?:\s+([0-9]{1,9}))?(?:\s+([a-z]+))?", re.DOTALL)

_PART_OF_SPEECH_BY_TAG = {
    jieba_tag: part_of_speech
    for part_of_speech, jieba_tags in {
        ADJECTIVE: "a ag z",
        VERBAL_NOUN: "v vg vi vq i",
        NOUN: "n ng vn an b l s g k h x zg eng",
        PROPER_NOUN: "nr nrt nrfg ns nt nz j",
    }.items()
    for jieba_tag in jieba_tags.split()
}
# Boilerplate verbs and nouns of news and abstracts, which the dictionary does not distinguish.
_FILLER_WORDS = """
进行 具有 表明 采用 提出 利用 探讨 介绍 得到 提供 使用 存在 成为 认为 表示 没有 发现 出现
包括 实现 达到 显示 给出 获得 取得 形成 提高 增加 需要 可能 应该 能够 不能 不会 知道 觉得
看到 告诉 希望 继续 属于 基于 阐述 论述 讨论 综述 本文 文章 目的 结论 记者 报道 本报 本报讯
日电 不同 主要 相关 有关 一定 方面 情况 时候 东西 万元 亿元
还会 将会 不再 接下来
"""
_GENERIC_NOUNS = """
研究 分析 方法 问题 影响 工作 发展 时间 过程 作用 关系 基础 特点 意义 条件 水平 内容 方式 原因 因素
效果 应用 建设 活动 公司 国家 地区 部分 地方 事情 要求 基本 重点 措施 现状 对策 建议 程度 变化 能力
特征 人员
"""
_OVERRIDES = dict.fromkeys(_FILLER_WORDS.split(), FILLER) | dict.fromkeys(
    _GENERIC_NOUNS.split(), GENERIC_NOUN
)


class ChineseSegmenter:
    """A thread-safe segmenter that loads its dictionary on first use.

    `entries` are user dictionary lines: a word, then an optional frequency and part of speech.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        matches = filter(None, map(_DICTIONARY_ENTRY.fullmatch, entries))
        self._user_words = {match[1]: int(match[2] or 0) or None for match in matches}
        self._overrides = _OVERRIDES | dict.fromkeys(
            map(str.casefold, self._user_words), PROPER_NOUN
        )

    def compute_word_lengths(self, texts: Iterable[str]) -> I32:
        """Return the length in characters of every segment of `texts`, in one flat array.

        The segments cover each text completely, including its punctuation and whitespace.
        """
        chunk_words = (self._jieba.cut(chunk) for text in texts for chunk in _CHUNK.findall(text))
        return np.fromiter(map(len, chain.from_iterable(chunk_words)), np.int32)

    def classify_words(self, words: Iterable[str]) -> list[int]:
        get_override = self._overrides.get
        is_known = self._jieba.has_word
        tag_word = self._jieba.tag
        # A word that is not in the dictionary is most likely a name or a technical term.
        return [
            get_override(word)
            or _classify_word(word, tag_word(word, False) if is_known(word) else [])
            for word in words
        ]

    @functools.cached_property
    def _jieba(self) -> Any:
        import rjieba  # loads its dictionary

        if not self._user_words:
            return rjieba
        jieba = rjieba.Jieba()
        for word, frequency in self._user_words.items():
            jieba.add_word(word, frequency, None)
        return jieba


def _classify_word(word: str, tagged_words: list[tuple[str, str]]) -> int:
    part_of_speech = (
        _PART_OF_SPEECH_BY_TAG.get(tagged_words[0][1], FILLER) if len(tagged_words) == 1 else NOUN
    )
    if len(word) == 1:
        return AFFIX if part_of_speech >= NOUN else FILLER
    return part_of_speech
