#!/bin/bash
# What jobs.toml does, one command after another.
set -eo pipefail
cd "$(dirname "$0")"
mkdir -p index bam variants

genome=index/genome.fa
cp ref/genome.fa $genome
bwa index $genome 2>/dev/null
samtools faidx $genome

for reads in reads/*_R1.fq; do
    sample=$(basename "$reads" _R1.fq)
    bwa mem $genome "$reads" "reads/${sample}_R2.fq" 2>/dev/null | grep -v ^@PG |
        samtools sort --no-PG -o "bam/$sample.bam"
    samtools index "bam/$sample.bam"
    bcftools mpileup -f $genome "bam/$sample.bam" 2>/dev/null | bcftools call --ploidy 1 -mv |
        bcftools query -f "$sample\t%POS\t%REF\t%ALT\n" > "variants/$sample.tsv"
done

cat variants/*.tsv | tee variants.tsv
